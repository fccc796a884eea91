// Along one axis:
//
//   Concat(Concat(a, b), empty, c)          =>  Concat(a, b, c)
//   Concat(all pieces of Split(x), c)       =>  Concat(x, c)
//   Concat(x[:3], x[3:])                    =>  x[:]
//   Split(Concat(a, b)), at the same seams  =>  a, b
//   Split(a piece of Split(x))              =>  one Split of x

#include <algorithm>
#include <optional>

#include "plugins/simplify/movement/shapes.h"
#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

// Growing a Concat or a Split without bound, one part at a time, would be quadratic.
constexpr size_t kMaxParts = 256;

// Whether the node is an `op` along `axis`, which counts from the front.
bool IsAlong(Node node, std::string_view op, int64_t axis) {
  return node.Is(op) && node.output().has_rank() &&
         Normalized(node.attribute("axis").Int(), node.output().rank()) == axis;
}

int64_t AxisOf(Node node) { return Normalized(node.attribute("axis").Int(), node.output().rank()); }

// The one Slice that two neighbours make, or null.
Value JoinSlices(Value left, Value right, int64_t axis, Rewriter& graph) {
  const Value x = left.producer().input(0);
  if (x != right.producer().input(0) || !left.has_one_use() || !right.has_one_use()) return {};
  std::optional<SliceRanges> a = RangesOf(left.producer());
  const std::optional<SliceRanges> b = RangesOf(right.producer());
  if (!a || !b || a->axes != Axes{axis} || b->axes != a->axes || a->steps != Axes{1} ||
      b->steps != a->steps || a->ends != b->starts) {
    return {};
  }
  // Neither may run backwards, which bounds that count from different ends could do.
  const int64_t first = a->starts[0], seam = a->ends[0], last = b->ends[0];
  const auto ordered = [](int64_t from, int64_t to) {
    return from <= to && (from < 0) == (to < 0);
  };
  if (!(first == 0 || ordered(first, seam)) || !(last == INT64_MAX || ordered(seam, last)))
    return {};
  a->ends = b->ends;
  return BuildSlice(x, *a, graph);
}

Outcome MergeParts(Node concat, Rewriter& graph) {
  if (!concat.output().has_rank()) return NoMatch();
  const int64_t axis = AxisOf(concat);
  const Values inputs = concat.inputs();
  Values parts;
  for (auto input = inputs.begin(); input != inputs.end(); ++input) {
    const Node producer = input->producer();
    const size_t pieces = producer.output_count();
    if (input->dim(axis) == 0) continue;
    if (IsAlong(producer, "Concat", axis) && input->has_one_use() &&
        producer.input_count() + inputs.size() <= kMaxParts) {
      for (const Value part : producer.inputs()) parts.push_back(part);
    } else if (IsAlong(producer, "Split", axis) && *input == producer.output() &&
               pieces <= static_cast<size_t>(inputs.end() - input) &&
               Values(input, input + pieces) == producer.outputs()) {
      parts.push_back(producer.input(0));
      input += pieces - 1;
    } else if (const Value joined =
                   parts.empty() ? Value() : JoinSlices(parts.back(), *input, axis, graph)) {
      parts.back() = joined;
    } else {
      parts.push_back(*input);
    }
  }
  if (parts.empty()) parts.push_back(inputs[0]);
  if (parts == inputs) return NoMatch();
  return graph.Replace(concat, parts.size() == 1 ? parts[0] : graph.Clone(concat, parts));
}

Outcome UndoConcat(Node split, Rewriter& graph) {
  const Node concat = split.input(0).producer();
  if (!IsAlong(concat, "Concat", AxisOf(split)) ||
      !std::ranges::equal(concat.inputs(), split.outputs(), SameShape)) {
    return NoMatch();
  }
  return graph.Replace(split, concat.inputs());
}

Outcome MergeSplits(Node split, Rewriter& graph) {
  const Node first = split.input(0).producer();
  const int64_t axis = AxisOf(split);
  if (!IsAlong(first, "Split", axis) || !split.input(0).has_one_use() ||
      first.graph() != split.graph() || first.output_count() + split.output_count() > kMaxParts) {
    return NoMatch();
  }
  Values pieces;
  for (const Value piece : first.outputs()) {
    for (const Value part : piece == split.input(0) ? split.outputs() : Values{piece}) {
      pieces.push_back(part);
    }
  }
  Axes sizes;
  for (const Value piece : pieces) {
    if (!piece.dim(axis).is_constant()) return Decline("the pieces have no fixed sizes");
    sizes.push_back(*piece.dim(axis).constant());
  }
  return graph.Replace(pieces, graph.BuildMany("Split", {first.input(0), graph.Ints(sizes)},
                                               {{"axis", axis}}, sizes.size()));
}

const Registered kPass(Pass{
    .name = "merge-concats",
    .doc = "Merges and cancels Concat and Split along one axis.",
    .stages = {"simplify", "combine"},
    .order = 165,
    .rules = {{"Concat", MergeParts}, {"Split", UndoConcat}, {"Split", MergeSplits}},
});

}  // namespace
}  // namespace smelt::simplify
