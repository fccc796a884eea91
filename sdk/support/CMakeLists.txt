find_package(CLI11 CONFIG REQUIRED)
find_package(OpenSSL CONFIG REQUIRED GLOBAL)
find_package(tomlplusplus CONFIG REQUIRED GLOBAL)

# What the client and the server both need.
smelt_library(smelt_support
  PUBLIC absl::statusor absl::status_macros absl::strings
  PRIVATE absl::cleanup absl::cord CLI11::CLI11 OpenSSL::Crypto protobuf::libprotobuf tomlplusplus::tomlplusplus)
target_compile_definitions(smelt_support PRIVATE SMELT_VERSION="${PROJECT_VERSION}")
# A third of the time.
set_source_files_properties(command_line.cc toml_settings.cc PROPERTIES COMPILE_OPTIONS -O0)
