# The kinds of target in this project. Each takes the sources of the folder that calls it.

# Everything that users get; the default target adds the tests.
add_custom_target(product)

set(SMELT_PLUGIN_DIR ${PROJECT_BINARY_DIR}/lib/smelt/plugins)

# Makes the calling folder includable by its path from the root ("server/graph/graph.h"), for this
# target and those that link it. The root itself is on no include path, so including from a layer
# that is not a declared dependency does not compile.
function(smelt_expose_folder target scope)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(layer ${PROJECT_BINARY_DIR}/layers/${target})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${layer}/${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${layer}/${folder} SYMBOLIC)
  target_include_directories(${target} ${scope} ${layer})
endfunction()

function(smelt_folder_sources out)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "main\\.cc$")
  set(${out} ${sources} PARENT_SCOPE)
endfunction()

# smelt_library(NAME [PUBLIC dep...] [PRIVATE dep...]): every .cc but those named *main.cc.
function(smelt_library target)
  smelt_folder_sources(sources)
  add_library(${target} STATIC ${sources})
  smelt_expose_folder(${target} PUBLIC)
  target_link_libraries(${target} ${ARGN})
endfunction()

# smelt_program(NAME MAIN.cc dep...)
function(smelt_program target main)
  add_executable(${target} ${main})
  target_link_libraries(${target} PRIVATE ${ARGN})
  add_dependencies(product ${target})
endfunction()

# smelt_plugin(NAME dep...): sees the public SDK, and may leave no symbol for the host to supply.
function(smelt_plugin name)
  set(target smelt_plugin_${name})
  smelt_folder_sources(sources)
  add_library(${target} MODULE ${sources})
  smelt_expose_folder(${target} PRIVATE)
  target_link_libraries(${target} PRIVATE smelt_sdk ${ARGN})
  target_compile_definitions(${target} PRIVATE SMELT_VERSION="${PROJECT_VERSION}")
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL)
  if(NOT SMELT_SANITIZERS)  # whose functions come from the host
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME smelt_${name} LIBRARY_OUTPUT_DIRECTORY ${SMELT_PLUGIN_DIR})
  add_dependencies(product ${target})
endfunction()

# smelt_test(NAME dep...): one GoogleTest program from the folder's .cc files.
function(smelt_test target)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_executable(${target} ${sources})
  smelt_expose_folder(${target} PRIVATE)
  target_link_libraries(${target} PRIVATE GTest::gmock GTest::gtest_main ${ARGN})
  target_compile_options(${target} PRIVATE -O0)  # compiles in half the time
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_test(NAME ${target} COMMAND ${target} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()
