if(NOT TARGET smelt_cuda_headers)
  return()
endif()
find_package(Boost CONFIG REQUIRED COMPONENTS context)

# stand_in(TARGET NAME VERSION SOURCE...) takes the place of NVIDIA's libNAME.so.VERSION.
function(stand_in target name version)
  add_library(${target} SHARED ${ARGN})
  smelt_expose_folder(${target} PRIVATE)
  target_link_libraries(${target} PRIVATE smelt_cuda_headers)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
    CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/emulator)
endfunction()

stand_in(emulated_driver cuda 1 device.cc memory.cc streams.cc kernels.cc warp.cc)
stand_in(emulated_cublas cublasLt 13 cublas.cc)
stand_in(emulated_cudnn cudnn 9 cudnn.cc)
target_link_libraries(emulated_driver PRIVATE Boost::context ${CMAKE_DL_LIBS})
target_link_libraries(emulated_cublas PRIVATE emulated_driver)
target_link_libraries(emulated_cudnn PRIVATE emulated_driver)
