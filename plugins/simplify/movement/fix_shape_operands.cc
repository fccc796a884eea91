// Says with constants what an operand computes from shapes, with x of shape [batch, seq, 768]:
//
//   Reshape(x, [batch, seq, 12, 64])    =>  Reshape(x, [0, 0, 12, 64])
//   Reshape(x, [batch * seq, 768])      =>  Reshape(x, [-1, 768])
//   Expand(x, [4, batch, seq, 768])     =>  Expand(x, [4, 1, 1, 768])
//   Slice(x, [seq - 1], [seq], [1])     =>  Slice(x, [-1], [end], [1])
//
// A -1 cannot be resolved beside a size of zero, so none is put where the model had none and an
// empty tensor could come.

#include <algorithm>
#include <cstdint>
#include <optional>

#include "plugins/simplify/movement/shapes.h"
#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

// Where the model left a size to a -1, a symbolic one still is. A runtime then infers no more from
// the constant than it could before, and keeps to the fusions that it chose for the original: ONNX
// Runtime's SkipLayerNormalization, for one, is slower than the nodes that it replaces.
Value KeepOneSizeOpen(Value view, Node original, Rewriter& graph) {
  const Shape before = original.input(1).contents().value_or(Shape());
  const size_t open = std::ranges::find(before, Dim(-1)) - before.begin();
  if (graph.is_compiling() || open == before.size() || view == original.input(0) ||
      !view.producer().Is("Reshape")) {
    return view;
  }
  Axes target = *view.producer().input(1).ints();
  const auto last_copied = std::find(target.rbegin(), target.rend(), 0);
  if (last_copied == target.rend() || std::ranges::count(target, -1) > 0) return view;
  (target[open] == 0 ? target[open] : *last_copied) = -1;
  return graph.Reshape(original.input(0), target);
}

Outcome FixReshape(Node reshape, Rewriter& graph) {
  if (reshape.input(1).is_constant() || !reshape.output().has_rank()) return NoMatch();
  const Value view = ViewAs(reshape.input(0), reshape.output().shape(), graph, DivisorsOf(reshape));
  if (!view) return Decline("0 and -1 cannot express the target");
  return graph.Replace(reshape, KeepOneSizeOpen(view, reshape, graph));
}

Outcome FixExpand(Node expand, Rewriter& graph) {
  const std::optional<Shape> target = expand.input(1).contents();
  if (!target || expand.input(1).is_constant()) return NoMatch();
  Axes sizes;
  for (int64_t axis = -std::ssize(*target); axis < 0; ++axis) {
    const Dim size = target->end()[axis];
    if (!size.is_constant() && size != expand.input(0).dim(axis)) return NoMatch();
    sizes.push_back(size.constant().value_or(1));
  }
  return graph.SetInput(expand, 1, graph.Ints(sizes));
}

// For a forward slice of an axis of `size` elements.
std::optional<int64_t> ConstantBound(Dim bound, Dim size) {
  if (bound.is_constant()) return bound.constant();
  if (Surely(LessEqual(size, bound))) return INT64_MAX;
  // Below zero, size - k would count from the end once more, where -k stops at the front.
  const std::optional<int64_t> from_end = (bound - size).constant();
  return from_end == -1 || Surely(LessEqual(0, bound)) ? from_end : std::nullopt;
}

Outcome FixSlice(Node slice, Rewriter& graph) {
  const std::optional<Axes> axes = slice.input(3).ints();
  const std::optional<Axes> steps = slice.input(4).ints();
  if (!axes || (slice.input(4) && !steps)) return NoMatch();
  for (const size_t operand : {1, 2}) {
    const Value bounds = slice.input(operand);
    const std::optional<Shape> elements = bounds.contents();
    if (!elements || bounds.is_constant() || bounds.element_type() != ElementType::kI64 ||
        elements->size() != axes->size() || !slice.output().has_rank()) {
      continue;
    }
    Axes constants;
    for (size_t i = 0; i < axes->size() && (!steps || (*steps)[i] > 0); ++i) {
      const Dim size = slice.input(0).dim((*axes)[i]);
      if (const auto bound = ConstantBound((*elements)[i], size)) constants.push_back(*bound);
    }
    if (constants.size() == axes->size()) {
      return graph.SetInput(slice, operand, graph.Ints(constants));
    }
  }
  return NoMatch();
}

const Registered kPass(Pass{
    .name = "fix-shape-operands",
    .doc = "Turns computed targets of Reshape and Expand, and bounds of Slice, into constants.",
    .stages = {"simplify", "combine"},
    .order = 100,
    .rules = {{"Reshape", FixReshape}, {"Expand", FixExpand}, {"Slice", FixSlice}},
});

}  // namespace
}  // namespace smelt::simplify
