// Writes fused regions as local functions, so that a model with regions is standard ONNX.
#ifndef SERVER_ONNX_REGION_FUNCTIONS_H_
#define SERVER_ONNX_REGION_FUNCTIONS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "onnx/onnx_pb.h"
#include "server/graph/graph.h"

namespace smelt::server {

inline constexpr std::string_view kFusedDomain = "smelt.fused";
inline constexpr int64_t kFirstIrVersionWithFunctions = 8;

class RegionFunctions {
 public:
  // Functions are added to `envelope`, and import its opsets.
  explicit RegionFunctions(onnx::ModelProto& envelope);

  // The call that stands for `region`. Weights are its last inputs, so that regions that differ
  // only in them share a function.
  absl::StatusOr<NodeSpec> CallFor(const Node& region, int64_t opset);

 private:
  onnx::ModelProto& envelope_;
  absl::flat_hash_set<std::string> taken_names_;
  absl::flat_hash_map<std::string, std::string> names_;  // by the serialized, nameless function
};

}  // namespace smelt::server

#endif  // SERVER_ONNX_REGION_FUNCTIONS_H_
