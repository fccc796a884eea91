// Turns a model's graphs into ONNX's messages: gives values unique names, writes operators in the
// form of an opset, and places constants.
#ifndef SERVER_ONNX_GRAPH_WRITER_H_
#define SERVER_ONNX_GRAPH_WRITER_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "onnx/onnx_pb.h"
#include "server/graph/model.h"
#include "server/onnx/region_functions.h"

namespace smelt::server {

// An initializer of the main graph that is too large to copy into a message.
struct Weight {
  onnx::TensorProto header;  // all but the data
  Tensor tensor;
};

struct WrittenGraph {
  onnx::GraphProto skeleton;  // without the weights
  std::vector<Weight> weights;
  int64_t nodes = 0;
};

// Regions stay nodes of the domain "smelt" if `functions` is null.
absl::StatusOr<WrittenGraph> WriteMainGraph(const Model& model, int64_t opset, int64_t ir_version,
                                            RegionFunctions* functions);

}  // namespace smelt::server

#endif  // SERVER_ONNX_GRAPH_WRITER_H_
