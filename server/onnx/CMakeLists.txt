find_package(Protobuf CONFIG REQUIRED GLOBAL)
find_package(ONNX CONFIG REQUIRED GLOBAL)

smelt_library(smelt_onnx
  PUBLIC smelt_graph
  PRIVATE smelt_support ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf absl::flat_hash_map
          absl::flat_hash_set)
