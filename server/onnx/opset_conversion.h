#ifndef SERVER_ONNX_OPSET_CONVERSION_H_
#define SERVER_ONNX_OPSET_CONVERSION_H_

#include <cstdint>

#include "absl/status/status.h"
#include "server/graph/model.h"

namespace smelt::server {

// Gives a freshly imported model another opset of the default domain. Canonical nodes need no
// change for that, except that those which an older opset lacks are spelled out. Fails with all the
// operators that are left. A node that only lacks a constant operand stays, for passes to fold it.
absl::Status ConvertOpset(Model& model, int64_t opset);

}  // namespace smelt::server

#endif  // SERVER_ONNX_OPSET_CONVERSION_H_
