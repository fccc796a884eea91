// The layout that a region's readers need its result in.
#pragma once

#include <optional>

#include "plugins/codegen/region.h"

namespace smelt::codegen {

// Empty if the region may store its result as it likes.
std::optional<Layout> WantedLayout(const Region& region);

}  // namespace smelt::codegen
