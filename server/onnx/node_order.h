#ifndef SERVER_ONNX_NODE_ORDER_H_
#define SERVER_ONNX_NODE_ORDER_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "onnx/onnx_pb.h"

namespace smelt::server {

using NodeProtos = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

// The nodes in topological order, which is their own if they are sorted already. Refuses a cycle.
absl::StatusOr<std::vector<const onnx::NodeProto*>> SortNodes(const NodeProtos& nodes);

// For messages: `Add "layer0/add"`.
std::string Describe(const onnx::NodeProto& node);

}  // namespace smelt::server

#endif  // SERVER_ONNX_NODE_ORDER_H_
