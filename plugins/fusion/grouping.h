// Decides which values are stored, and makes a region of each with all that is computed for it.
//
//   x - MatMul - Add - Add - ReduceSum - ... - Mul - Transpose - MatMul
//       \___ matmul ____/    \____ one loop nest _/  \____ matmul ___/
//
// Contractions first take their epilogues. The other nodes are then visited from the outputs up.
// Each joins its users' regions, as a copy in each, unless the cost model would rather cut there
// and store it. Every region has a single result, which is why none can be part of a cycle.
#pragma once

#include <cstddef>
#include <functional>

#include "smelt/plugin/graph.h"
#include "smelt/plugin/rewriter.h"

namespace smelt::fusion {

struct GroupingOptions {
  size_t most_nodes;
  bool joins_attention;
  std::function<bool(Node)> may_fuse;
};

Outcome GroupIntoRegions(Graph graph, Rewriter& rewriter, const GroupingOptions& options);

}  // namespace smelt::fusion
