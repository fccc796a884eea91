find_package(nlohmann_json CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)

smelt_proto_library(smelt_records_proto cpp records.proto)
target_link_libraries(smelt_records_proto PUBLIC smelt_service_proto)

# No library that reads a model or loads a plugin is among these.
smelt_library(smelt_service
  PUBLIC smelt_service_proto smelt_store smelt_worker_channel
  PRIVATE smelt_grpc smelt_health_proto smelt_records_proto smelt_resolve gRPC::grpc++_reflection
          prometheus-cpp::pull nlohmann_json::nlohmann_json absl::cleanup absl::log_globals
          absl::log_initialize absl::log_sink_registry)
smelt_program(smeltd main.cc smelt_service)
add_dependencies(smeltd smelt-worker)
