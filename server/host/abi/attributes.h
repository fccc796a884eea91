// Attributes and tensors, to and from their form in the ABI.
#ifndef SERVER_HOST_ABI_ATTRIBUTES_H_
#define SERVER_HOST_ABI_ATTRIBUTES_H_

#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/graph/attribute.h"
#include "smelt/plugin.h"

namespace smelt::server {

// Refers to `attribute`, and to what the current call holds.
SmeltAttribute ExportAttribute(const Attribute& attribute);

absl::StatusOr<Tensor> ImportTensor(const SmeltTensor& tensor);
absl::StatusOr<AttributeValue> ImportAttribute(const SmeltAttribute& attribute);
// `base` with the given ones set, and without those of kind NONE.
absl::StatusOr<Attributes> ImportAttributes(std::span<const SmeltAttribute> given,
                                            Attributes base = {});

}  // namespace smelt::server

#endif  // SERVER_HOST_ABI_ATTRIBUTES_H_
