find_package(nlohmann_json CONFIG REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)
smelt_library(smelt_cli
  PUBLIC smelt_support
  PRIVATE smelt_client smelt_timing absl::log_globals absl::log_initialize absl::str_format
          nlohmann_json::nlohmann_json ${ZIP_LIBRARY})
smelt_program(smelt main.cc smelt_cli)
add_dependencies(smelt smeltd)
include(plugin/template.cmake)
