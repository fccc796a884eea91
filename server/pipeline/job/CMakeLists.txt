find_package(nlohmann_json CONFIG REQUIRED GLOBAL)

smelt_library(smelt_job
  PUBLIC smelt_proto absl::statusor
  PRIVATE smelt_graph smelt_host smelt_onnx smelt_ops smelt_resolve smelt_support smelt_timing
          absl::cord nlohmann_json::nlohmann_json)
target_compile_definitions(smelt_job PRIVATE SMELT_VERSION="${PROJECT_VERSION}")
