# The toolkit's headers are all that the build needs: its libraries are loaded as they are used.
find_path(CUDA_INCLUDE_DIR cudnn.h NO_CACHE NO_DEFAULT_PATH
  PATHS ${SMELT_CUDA} PATH_SUFFIXES include)

if(CUDA_INCLUDE_DIR)
  add_library(smelt_cuda_headers INTERFACE)
  target_include_directories(smelt_cuda_headers SYSTEM INTERFACE
    ${CUDA_INCLUDE_DIR} ${SMELT_CUDA}/targets/x86_64-linux/include)
  add_subdirectory(module)
  add_subdirectory(compiler)
else()
  add_subdirectory(absent)
endif()
