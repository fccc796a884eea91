add_library(smelt_cuda_calls INTERFACE)
smelt_expose_folder(smelt_cuda_calls INTERFACE)

# Every CUDA bundle gets a copy as its module.so. Like the runtime, it needs only the C library.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(smelt_cuda_module MODULE ${sources})
target_link_libraries(smelt_cuda_module PRIVATE
  smelt_sdk smelt_cuda_calls smelt_cuda_headers dlpack::dlpack
  nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_link_options(smelt_cuda_module PRIVATE -static-libstdc++ -static-libgcc
  LINKER:--no-undefined LINKER:--gc-sections LINKER:--strip-all
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(smelt_cuda_module PROPERTIES
  SKIP_BUILD_RPATH ON LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
