// What a node needs when its elements are computed inside another node's loop.
#pragma once

#include <cstdint>

#include "smelt/plugin/graph.h"

namespace smelt::fusion {

enum class Role {
  kView,         // Only index arithmetic: free, however often it is repeated.
  kSelection,    // Index arithmetic under a condition: Pad, Concat and the gathers.
  kElementwise,  // Real arithmetic, for each element that is asked for.
  kReduction,    // A loop for each element.
  kRowwise,      // A loop for each row.
  kContraction,  // Has a tiled loop nest of its own, which others join.
  kBarrier,      // Never fused.
};

Role RoleOf(Node node);

// If `part` is `whole` with some last axes cut to 1, how many; otherwise 0. A loop nest computes
// such an operand once for each row.
int64_t RowAxes(const Shape& part, const Shape& whole);

// How many elements there typically are, and at least one.
double ElementsOf(const Shape& shape);
inline double ElementsOf(Value value) { return ElementsOf(value.shape()); }

}  // namespace smelt::fusion
