// Reads and checks what a plugin says of itself.
#ifndef SERVER_HOST_DESCRIPTION_H_
#define SERVER_HOST_DESCRIPTION_H_

#include <algorithm>
#include <cstring>

#include "absl/status/statusor.h"
#include "server/host/plugin_set.h"
#include "smelt/plugin.h"

namespace smelt::server {

// A struct from a plugin at this host's size. The fields that an older plugin lacks are zero.
template <typename Struct>
Struct Widened(const Struct* given) {
  Struct widened{};
  std::memcpy(&widened, given, std::min(given->struct_size, sizeof widened));
  return widened;
}

absl::StatusOr<LoadedPlugin> ReadDescription(const SmeltPlugin* description);

}  // namespace smelt::server

#endif  // SERVER_HOST_DESCRIPTION_H_
