// Where, in its region's loop nest, a value would be computed if it were not stored.
#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "smelt/plugin/graph.h"

namespace smelt::fusion {

struct Site {
  int view = 0;           // Equal views ask for the same element at the same time.
  bool repeated = false;  // Each element is asked for many times.
  bool in_rows = false;   // Its rows are the loop nest's, so what a row shares is computed once.
  bool in_loop = false;   // A plain, unconditional loop nest, where a reduction can run.
  bool feeds_contraction = false;
  int64_t row_axes = 0;  // Of the broadcast that it is behind.

  bool operator==(const Site&) const = default;
};

class Sites {
 public:
  // Of a region's result, when the region is a plain loop nest.
  static constexpr Site kResult{.in_rows = true, .in_loop = true};

  // Of a node in a contraction's epilogue.
  Site InEpilogue(Node node) { return {.view = View(0, node.output().shape(), -1)}; }

  // The site of input `index` of a node at `site`.
  Site OfInput(Node user, size_t index, const Site& site);

 private:
  int View(int outer, const Shape& shape, int64_t through);
  Site Broadcast(Value input, Value output, const Site& site);

  std::map<std::tuple<int, std::vector<int64_t>, int64_t>, int> views_;
};

}  // namespace smelt::fusion
