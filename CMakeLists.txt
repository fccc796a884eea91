cmake_minimum_required(VERSION 3.30)
project(Smelt VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Designated initializers leave out fields on purpose. NDEBUG matches the prebuilt Abseil and gRPC,
# whose types differ without it.
add_compile_options(-O2 -Wall -Wextra -Werror -Wno-missing-field-initializers)
add_compile_definitions(NDEBUG)

if(SMELT_SANITIZERS)
  add_compile_options(-fsanitize=${SMELT_SANITIZERS} -fno-sanitize-recover=all -O1 -g1)
  add_link_options(-fsanitize=${SMELT_SANITIZERS})
  add_compile_definitions(NDEBUG_SANITIZER)  # or Abseil's tables change their layout
endif()

include(cmake/targets.cmake)
enable_testing()

foreach(folder IN ITEMS
    proto sdk/include sdk/support sdk/runtime sdk/timing sdk/client sdk/cli sdk/python sdk/ort
    sdk/kit sdk/native
    server/graph server/ops server/onnx server/host server/pipeline server/store
    server/worker server/service
    plugins/simplify plugins/quantize plugins/fusion plugins/cpu plugins/cuda plugins/python
    tests)
  add_subdirectory(${folder})
endforeach()
