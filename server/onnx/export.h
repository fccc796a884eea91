#ifndef SERVER_ONNX_EXPORT_H_
#define SERVER_ONNX_EXPORT_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/graph/model.h"

namespace smelt::server {

// Takes a file's bytes, piece by piece and in order.
using ByteSink = std::function<absl::Status(std::string_view)>;

struct ExportOptions {
  // The location that the model names for its external data: "OUT.onnx.data".
  std::string data_location = "model.onnx.data";
  // Writes every node in canonical form, under the newest opset, and imports the domain "smelt":
  // for dumps and reproducers of graphs that the model's own opset cannot express.
  bool canonical = false;
};

struct ExportResult {
  bool has_external_data = false;
  int64_t nodes = 0;  // as written, in all graphs
};

// Writes a binary ONNX model at its own opset, holding at most one folded weight in memory at a
// time. Weights go to `data` if the model came with external data or would pass 2 GB; otherwise
// `data` is never called, and it may be empty to ask for one file.
absl::StatusOr<ExportResult> ExportModel(const Model& model, const ExportOptions& options,
                                         const ByteSink& file, const ByteSink& data);

}  // namespace smelt::server

#endif  // SERVER_ONNX_EXPORT_H_
