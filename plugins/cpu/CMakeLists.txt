find_package(LLVM 22.1 CONFIG REQUIRED)
find_library(LLD_ELF lldELF REQUIRED)
find_library(LLD_COMMON lldCommon REQUIRED)
find_package(ZLIB REQUIRED)
find_library(ZSTD zstd REQUIRED)

smelt_plugin(cpu smelt_codegen ${LLD_ELF} ${LLD_COMMON} LLVM ZLIB::ZLIB ${ZSTD})
target_include_directories(smelt_plugin_cpu SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
