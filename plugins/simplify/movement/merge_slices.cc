// x[a:b][:, c:d]                      =>  x[a:b, c:d]
// x[2:][1:5]                          =>  x[3:7]
// Concat(p, q)[the range of q]        =>  q

#include <algorithm>
#include <cstdint>
#include <optional>

#include "plugins/simplify/movement/shapes.h"
#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

int64_t SaturatedSum(int64_t a, int64_t b) { return a > INT64_MAX - b ? INT64_MAX : a + b; }

// Adds range `i` of `outer` to `ranges`. Bounds that count from the end only mix on a new axis.
bool Narrow(SliceRanges& ranges, const SliceRanges& outer, size_t i) {
  const size_t k = std::ranges::find(ranges.axes, outer.axes[i]) - ranges.axes.begin();
  if (k == ranges.axes.size()) {
    ranges.starts.push_back(outer.starts[i]);
    ranges.ends.push_back(outer.ends[i]);
    ranges.axes.push_back(outer.axes[i]);
    ranges.steps.push_back(outer.steps[i]);
    return true;
  }
  if (ranges.steps[k] != 1 || outer.steps[i] < 1 ||
      std::min({ranges.starts[k], ranges.ends[k], outer.starts[i], outer.ends[i]}) < 0) {
    return false;
  }
  ranges.ends[k] = std::min(ranges.ends[k], SaturatedSum(ranges.starts[k], outer.ends[i]));
  ranges.starts[k] = SaturatedSum(ranges.starts[k], outer.starts[i]);
  ranges.steps[k] = outer.steps[i];
  return true;
}

Outcome MergePair(Node slice, Rewriter& graph) {
  const Node inner = slice.input(0).producer();
  std::optional<SliceRanges> ranges = RangesOf(inner);
  const std::optional<SliceRanges> outer = ranges ? RangesOf(slice) : std::nullopt;
  if (!outer) return NoMatch();
  if (!inner.output().has_one_use()) return Decline("the first Slice has another reader");
  for (size_t i = 0; i < outer->axes.size(); ++i) {
    if (!Narrow(*ranges, *outer, i)) return Decline("a range is strided or counts from the end");
  }
  return graph.Replace(slice, BuildSlice(inner.input(0), *ranges, graph));
}

Outcome PickPart(Node slice, Rewriter& graph) {
  const Node concat = slice.input(0).producer();
  if (!concat.Is("Concat")) return NoMatch();
  const std::optional<SliceRanges> ranges = RangesOf(slice);
  const std::optional<Dim> start = StartOf(slice, ranges);
  const int64_t axis = Normalized(concat.attribute("axis").Int(), concat.output().rank());
  if (!start || ranges->axes[0] != axis) return NoMatch();
  Dim offset = 0;
  for (const Value part : concat.inputs()) {
    if (offset == *start && SameShape(part, slice.output())) return graph.Replace(slice, part);
    offset += part.dim(axis);
  }
  return NoMatch();
}

const Registered kPass(Pass{
    .name = "merge-slices",
    .doc = "Merges a Slice with the Slice or the Concat before it.",
    .stages = {"simplify", "combine"},
    .order = 160,
    .rules = {{"Slice", MergePair}, {"Slice", PickPart}},
});

}  // namespace
}  // namespace smelt::simplify
