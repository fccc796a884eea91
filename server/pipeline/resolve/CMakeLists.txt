find_package(absl CONFIG REQUIRED GLOBAL)

smelt_library(smelt_resolve
  PUBLIC smelt_proto absl::statusor
  PRIVATE smelt_support absl::status_macros absl::strings)
