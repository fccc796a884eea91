#include "plugins/cuda/compiler/embedded.h"

#include <span>

#include "smelt/plugin/registry.h"

SMELT_EMBED(kPrelude, PRELUDE);
SMELT_EMBED(kModule, MODULE);

namespace smelt::cuda {
namespace {

std::string_view AsText(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

std::string_view Prelude() { return AsText(kPrelude()); }
std::string_view ModuleLibrary() { return AsText(kModule()); }

}  // namespace smelt::cuda
