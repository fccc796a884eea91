find_package(absl CONFIG REQUIRED GLOBAL)
find_package(Eigen3 CONFIG REQUIRED GLOBAL)

smelt_library(smelt_ops
  PUBLIC smelt_graph
  PRIVATE absl::status_macros absl::strings Eigen3::Eigen)
