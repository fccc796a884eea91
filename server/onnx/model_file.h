// Reads a model's file without copying its weights.
#ifndef SERVER_ONNX_MODEL_FILE_H_
#define SERVER_ONNX_MODEL_FILE_H_

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "onnx/onnx_pb.h"

namespace smelt::server {

// Bytes that stay valid while `owner` lives.
struct SharedBytes {
  std::string_view view;
  std::shared_ptr<const void> owner;
};

absl::StatusOr<SharedBytes> MapFile(const std::string& path);

// Parses all but the large tensors' data, which stays in `bytes`: those tensors come back as
// external data whose location is kModelItself.
absl::StatusOr<onnx::ModelProto> ParseSkeleton(std::string_view bytes);
// Parses ONNX's text syntax.
absl::StatusOr<onnx::ModelProto> ParseText(std::string_view text);

// libonnx does not look on disk for a location that starts with '#'.
inline constexpr std::string_view kModelItself = "#model";

// Finds the bytes of external tensors. A location is only ever a key.
class ExternalData {
 public:
  ExternalData() = default;
  ExternalData(SharedBytes model, std::map<std::string, std::string> paths)
      : paths_(std::move(paths)), mapped_({{std::string(kModelItself), std::move(model)}}) {}

  // The `size` bytes that `tensor` points to.
  absl::StatusOr<SharedBytes> Find(const onnx::TensorProto& tensor, size_t size);
  bool used_other_files() const { return mapped_.size() > 1; }

 private:
  std::map<std::string, std::string> paths_;
  std::map<std::string, SharedBytes> mapped_;
};

// Makes `tensor` point to external data.
void SetExternal(onnx::TensorProto& tensor, std::string_view location, size_t offset, size_t size);

// The wire bytes that open a nested message or a string of `size` bytes.
std::string FieldHeader(int field, size_t size);

}  // namespace smelt::server

#endif  // SERVER_ONNX_MODEL_FILE_H_
