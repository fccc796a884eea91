// What the C++ layer needs to talk to the C ABI. Plugins have no use for it themselves.
#ifndef SMELT_PLUGIN_ABI_H_
#define SMELT_PLUGIN_ABI_H_

#include <cstddef>
#include <string_view>
#include <type_traits>
#include <vector>

#include "smelt/plugin.h"

// Each plugin has its own copy, even if it is built with every symbol visible.
#define SMELT_PER_PLUGIN __attribute__((visibility("hidden")))

namespace smelt::abi {

SMELT_PER_PLUGIN inline const SmeltHost* host = nullptr;

inline SmeltString ToC(std::string_view text) { return {text.data(), text.size()}; }
inline std::string_view FromC(SmeltString text) { return {text.data, text.size}; }

// The C++ handles hold exactly a C handle, so the host reads and fills their arrays in place.
template <typename C, typename Handle>
C* ArrayOf(Handle* handles) {
  static_assert(std::is_trivially_copyable_v<Handle> && sizeof(Handle) == sizeof(C[1]));
  return reinterpret_cast<C*>(handles);
}

// Calls a host function that takes `out` and `capacity`.
template <typename Handle, typename Owner, typename C>
std::vector<Handle> List(size_t (*list)(Owner, C*, size_t), Owner owner) {
  std::vector<Handle> all(list(owner, nullptr, 0));
  list(owner, ArrayOf<C>(all.data()), all.size());
  return all;
}

}  // namespace smelt::abi

#endif  // SMELT_PLUGIN_ABI_H_
