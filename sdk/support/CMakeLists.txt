find_package(CLI11 CONFIG REQUIRED)
find_package(OpenSSL CONFIG REQUIRED GLOBAL)

# What the client and the server both need.
smelt_library(smelt_support
  PUBLIC absl::statusor absl::status_macros absl::strings
  PRIVATE absl::cord CLI11::CLI11 OpenSSL::Crypto protobuf::libprotobuf)
target_compile_definitions(smelt_support PRIVATE SMELT_VERSION="${PROJECT_VERSION}")
set_source_files_properties(command_line.cc PROPERTIES COMPILE_OPTIONS -O0)  # a third of the time
