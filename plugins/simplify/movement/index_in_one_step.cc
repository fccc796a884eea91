// Squeeze(x[:, 3:4], 1)                =>  Gather(x, 3)
// Unsqueeze(Gather(x, 3), same axis)   =>  Gather(x, [3])
//
// This comes last, as Slices that cover an axis are better merged into a Split.

#include <optional>

#include "plugins/simplify/movement/shapes.h"
#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

Outcome IndexInstead(Node squeeze, Rewriter& graph) {
  const Node slice = squeeze.input(0).producer();
  const std::optional<SliceRanges> ranges = RangesOf(slice);
  const std::optional<int64_t> index = StartOf(slice, ranges).value_or(Dim()).constant();
  if (!index || !slice.output().has_one_use() || !squeeze.output().has_rank()) return NoMatch();
  const int64_t axis = ranges->axes[0];
  Shape shape = slice.output().shape();
  if (shape[axis] != 1) return NoMatch();
  shape.erase(shape.begin() + axis);
  if (shape != squeeze.output().shape()) return NoMatch();
  return graph.Replace(
      squeeze, graph.Build("Gather", {slice.input(0), graph.Int(*index)}, {{"axis", axis}}));
}

Outcome KeepGatheredAxis(Node unsqueeze, Rewriter& graph) {
  const Node gather = unsqueeze.input(0).producer();
  const Value index = gather.input(1);
  if (!gather.Is("Gather") || !index.is_constant() || index.rank() != 0 ||
      !gather.output().has_one_use() || !gather.input(0).has_rank()) {
    return NoMatch();
  }
  Shape kept = gather.input(0).shape();
  kept[Normalized(gather.attribute("axis").Int(), std::ssize(kept))] = 1;
  if (kept != unsqueeze.output().shape()) return NoMatch();
  return graph.Replace(unsqueeze,
                       graph.Clone(gather, {gather.input(0), graph.Reshape(index, {1})}));
}

const Registered kPass(Pass{
    .name = "index-in-one-step",
    .doc = "Lets a Gather drop or keep the axis that it picks from, with no Squeeze or Unsqueeze.",
    .targets = {"onnx"},
    .stages = {"finish"},
    .order = 170,
    .rules = {{"Squeeze", IndexInstead}, {"Unsqueeze", KeepGatheredAxis}},
});

}  // namespace
}  // namespace smelt::simplify
