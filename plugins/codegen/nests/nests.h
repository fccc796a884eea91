// The loop nests that suit any backend: all but those of matrix products.
#pragma once

#include "plugins/codegen/ir/type.h"
#include "plugins/codegen/kernel/launch.h"
#include "plugins/codegen/region.h"

namespace smelt::codegen {

// Elementwise, movement and reduction operators, and convolutions of narrow groups.
Step LoopStep(const Region& region, ir::Vectors vectors);
// Copies a value of the same shape into the region's result, which is row-major.
Launch CopyLaunch(const Region& region, Value source, ir::Vectors vectors);
// A region that ends in a Concat.
Step ConcatStep(const Region& region, ir::Vectors vectors);

// Operators that are never fused.
Step CumSumStep(const Region& region, ir::Vectors vectors);
Step ScatterStep(const Region& region, ir::Vectors vectors);
Step TopKStep(const Region& region, ir::Vectors vectors);
Step NonZeroStep(const Region& region, ir::Vectors vectors);

}  // namespace smelt::codegen
