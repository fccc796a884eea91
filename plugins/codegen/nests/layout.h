// The layout that a region's readers need its result in.
#pragma once

#include <optional>

#include "plugins/codegen/region.h"

namespace smelt::codegen {

// Empty if the region may store its result as it likes. A reader that is a region can ask for
// row-major operands with the attribute "row_major".
std::optional<Layout> WantedLayout(const Region& region);

}  // namespace smelt::codegen
