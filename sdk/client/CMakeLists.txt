find_package(nlohmann_json CONFIG REQUIRED GLOBAL)

smelt_library(smelt_client
  PUBLIC smelt_service_proto smelt_support absl::time
  PRIVATE smelt_grpc nlohmann_json::nlohmann_json)
