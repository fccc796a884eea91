// Builds graphs from ONNX's messages: resolves names, sorts nodes, and makes operators canonical.
#ifndef SERVER_ONNX_GRAPH_READER_H_
#define SERVER_ONNX_GRAPH_READER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "onnx/onnx_pb.h"
#include "server/graph/model.h"
#include "server/onnx/import.h"
#include "server/onnx/model_file.h"

namespace smelt::server {

// Fills the main graph of `model`, whose info has the IR version and the opsets of `skeleton`.
absl::Status ReadMainGraph(const onnx::ModelProto& skeleton, const ImportOptions& options,
                           ExternalData& external, Model& model,
                           std::vector<std::string>& warnings);

// The body of `function`, whose attributes are bound already, as Schemas::FunctionBody gives it.
absl::StatusOr<Graph*> ReadFunction(const onnx::FunctionProto& function, const Node& call);

}  // namespace smelt::server

#endif  // SERVER_ONNX_GRAPH_READER_H_
