// a = x[:2]  b = x[2:5]  c = x[5:]  =>  a, b, c = Split(x, [2, 3, n - 5])
//
// The slices must cover one axis of constant size, with no gap. A backend turns each into index
// arithmetic anyway, so this is not for bundles.

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "plugins/simplify/movement/shapes.h"
#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

struct Interval {
  int64_t axis;
  int64_t begin;
  int64_t end;
};

// Of a Slice that takes a non-empty run of elements along one axis.
std::optional<Interval> IntervalOf(Node slice) {
  if (!slice.Is("Slice") || (slice.input(4) && slice.input(4).int_scalar() != 1)) {
    return std::nullopt;
  }
  const Value x = slice.input(0);
  const std::optional<int64_t> start = slice.input(1).int_scalar();
  const std::optional<int64_t> axis = slice.input(3) ? slice.input(3).int_scalar() : 0;
  if (!start || !axis) return std::nullopt;
  const std::optional<int64_t> size = x.dim(*axis).constant();
  const int64_t length = slice.output().dim(*axis).constant().value_or(0);
  if (!size || length == 0) return std::nullopt;
  const int64_t begin = std::max<int64_t>(*start < 0 ? *start + *size : *start, 0);
  return Interval{Normalized(*axis, x.rank()), begin, begin + length};
}

Outcome MergeSlices(Node first, Rewriter& graph) {
  const Value x = first.input(0);
  const std::optional<Interval> head = IntervalOf(first);
  if (!head || head->begin != 0 || x.is_constant() || x.has_one_use()) return NoMatch();
  std::map<int64_t, Value> by_begin = {{0, first.output()}};
  for (const Use& use : x.uses()) {
    const std::optional<Interval> interval = IntervalOf(use.node);
    if (interval && interval->axis == head->axis && use.index == 0 && use.graph == first.graph()) {
      by_begin.try_emplace(interval->begin, use.node.output());
    }
  }

  Values pieces;
  std::vector<int64_t> sizes;
  int64_t end = 0;
  while (by_begin.contains(end)) {
    pieces.push_back(by_begin[end]);
    end += sizes.emplace_back(*pieces.back().dim(head->axis).constant());
  }
  if (pieces.size() < 2) return NoMatch();
  if (x.dim(head->axis) != end) return Decline("the slices leave a part of the axis out");
  return graph.Replace(pieces, graph.BuildMany("Split", {x, graph.Ints(sizes)},
                                               {{"axis", head->axis}}, pieces.size()));
}

const Registered kPass(Pass{
    .name = "merge-sibling-slices",
    .doc = "Merges the Slices that together cover an axis into one Split.",
    .targets = {"onnx"},
    .stages = {"combine"},
    .order = 415,
    .rules = {{"Slice", MergeSlices}},
});

}  // namespace
}  // namespace smelt::simplify
