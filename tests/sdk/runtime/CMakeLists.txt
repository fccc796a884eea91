smelt_test(runtime_test smelt_runtime smelt_rt)

# The bundle that these tests and the Python package's run.
set(bundle ${PROJECT_BINARY_DIR}/tests/scale.smelt)
add_library(scale_module MODULE scale_module.c)
target_link_libraries(scale_module PRIVATE smelt_sdk)
if(SMELT_SANITIZERS MATCHES fuzzer)  # which would go on reading its counters once it is unloaded
  target_compile_options(scale_module PRIVATE -fno-sanitize=fuzzer-no-link)
endif()
set_target_properties(scale_module PROPERTIES
  PREFIX "" OUTPUT_NAME module LIBRARY_OUTPUT_DIRECTORY ${bundle})
add_custom_command(TARGET scale_module POST_BUILD
  COMMAND ${CMAKE_COMMAND} -DBUNDLE=${bundle} -P ${CMAKE_CURRENT_SOURCE_DIR}/scale_bundle.cmake)
add_dependencies(runtime_test scale_module)
target_compile_definitions(runtime_test PRIVATE SCALE_BUNDLE="../scale.smelt")
set_tests_properties(runtime_test PROPERTIES WORKING_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
