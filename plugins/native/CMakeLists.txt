find_package(LLVM 22.1 CONFIG REQUIRED GLOBAL)
find_library(LLD_ELF lldELF REQUIRED)
find_library(LLD_COMMON lldCommon REQUIRED)
find_package(ZLIB REQUIRED GLOBAL)
find_library(ZSTD zstd REQUIRED)

smelt_library(smelt_native
  PUBLIC smelt_codegen
  PRIVATE ${LLD_ELF} ${LLD_COMMON} LLVM ZLIB::ZLIB ${ZSTD})
target_include_directories(smelt_native SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
