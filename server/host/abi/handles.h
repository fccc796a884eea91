// Between the ABI's handles and the graph's objects. A handle is the object's address, which a
// model never reuses.
#ifndef SERVER_HOST_ABI_HANDLES_H_
#define SERVER_HOST_ABI_HANDLES_H_

#include <cstddef>
#include <optional>
#include <string_view>

#include "server/graph/model.h"
#include "server/host/call.h"
#include "smelt/plugin.h"

namespace smelt::server {

inline SmeltString ToC(std::string_view text) { return {text.data(), text.size()}; }
inline SmeltGraph* ToC(Graph* graph) { return reinterpret_cast<SmeltGraph*>(graph); }
inline SmeltValue* ToC(Value* value) { return reinterpret_cast<SmeltValue*>(value); }
inline SmeltNode* ToC(const Node* node) {
  return reinterpret_cast<SmeltNode*>(const_cast<Node*>(node));
}
inline SmeltDim ToC(Dim dim) { return Call::Current().session.model.dims().Id(dim) + 1; }

inline std::string_view FromC(SmeltString text) { return {text.data, text.size}; }
inline Graph* FromC(SmeltGraph* graph) { return reinterpret_cast<Graph*>(graph); }
inline Value* FromC(SmeltValue* value) { return reinterpret_cast<Value*>(value); }
inline Node* FromC(SmeltNode* node) { return reinterpret_cast<Node*>(node); }
inline std::optional<Dim> FromC(SmeltDim dim) {
  if (dim == 0) return std::nullopt;
  return Call::Current().session.model.dims().FromId(static_cast<int64_t>(dim - 1));
}

// Null also for a node or a value that a rewrite has removed.
template <typename Handle>
auto* Live(Handle* handle) {
  auto* object = FromC(handle);
  return object != nullptr && !object->erased() ? object : nullptr;
}

// The ABI's convention for lists: fills `out` as far as it goes, and returns the full count.
template <typename Items, typename C, typename Convert>
size_t CopyOut(const Items& items, C* out, size_t capacity, const Convert& convert) {
  for (size_t i = 0; i < items.size() && i < capacity; ++i) out[i] = convert(items[i]);
  return items.size();
}

template <typename Items, typename C>
size_t CopyOut(const Items& items, C* out, size_t capacity) {
  return CopyOut(items, out, capacity, [](const auto& item) { return ToC(item); });
}

}  // namespace smelt::server

#endif  // SERVER_HOST_ABI_HANDLES_H_
