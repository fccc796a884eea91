// Tensors, types and attributes, to and from ONNX's messages.
#ifndef SERVER_ONNX_PROTOS_H_
#define SERVER_ONNX_PROTOS_H_

#include <functional>
#include <string_view>

#include "absl/status/statusor.h"
#include "onnx/onnx_pb.h"
#include "server/graph/attribute.h"
#include "server/onnx/model_file.h"

namespace smelt::server {

absl::StatusOr<Tensor> ReadTensor(const onnx::TensorProto& proto, ExternalData& external);
// Dense, and lazy.
absl::StatusOr<Tensor> ReadTensor(const onnx::SparseTensorProto& proto, ExternalData& external);
// The type and the shape, without the data.
void WriteTensorHeader(const Tensor& tensor, onnx::TensorProto& proto);
absl::Status WriteTensor(const Tensor& tensor, onnx::TensorProto& proto);
// Moves external data into the message, for a tensor that Smelt only carries through.
absl::Status Embed(onnx::TensorProto& proto, ExternalData& external);

// `symbol` is called for each size that is not a number, with its name, which may be empty.
Type ReadType(const onnx::TypeProto& proto, const std::function<Dim(std::string_view)>& symbol);
// `name` is called for each size that is not a constant; an empty name leaves it unknown.
onnx::TypeProto WriteType(const Type& type, const std::function<std::string(Dim)>& name);

// The attribute's type, also where an old model leaves it out.
onnx::AttributeProto::AttributeType TypeOf(const onnx::AttributeProto& proto);
// For any attribute but graphs.
absl::StatusOr<AttributeValue> ReadAttribute(const onnx::AttributeProto& proto,
                                             ExternalData& external, DimContext& dims);
// For graphs, writes only the name and the type.
absl::Status WriteAttribute(const Attribute& attribute, onnx::AttributeProto& proto);

// The default domain has two spellings.
inline std::string_view Domain(std::string_view domain) {
  return domain == "ai.onnx" ? "" : domain;
}

}  // namespace smelt::server

#endif  // SERVER_ONNX_PROTOS_H_
