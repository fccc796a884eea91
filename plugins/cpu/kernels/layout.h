// The layout that a region's readers need its result in.
#pragma once

#include <optional>

#include "plugins/codegen/region.h"

namespace smelt::cpu {

// Empty if the region may store its result as it likes.
std::optional<codegen::Layout> WantedLayout(const codegen::Region& region);

}  // namespace smelt::cpu
