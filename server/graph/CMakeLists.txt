find_package(absl CONFIG REQUIRED GLOBAL)

smelt_library(smelt_graph
  PUBLIC absl::status absl::statusor absl::status_macros absl::strings
  PRIVATE absl::flat_hash_map absl::flat_hash_set)
