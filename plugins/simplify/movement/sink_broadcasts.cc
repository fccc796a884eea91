// Computes on the small tensor, and broadcasts last, or not at all where an operator does it
// anyway:
//
//   Add(scores, Expand(mask, s))         =>  Add(scores, mask)
//   Where(Expand(mask, s), 0, -inf)      =>  Expand(Where(mask, 0, -inf), s)
//   Gather(table, Expand(ids, s))        =>  Expand(Gather(table, ids), s + row)
//   GatherElements(zeros, ids)           =>  Expand(0, Shape(ids))
//   Expand(Expand(x, s), t)              =>  Expand(x, t)
//
// ConstantOfShape is an Expand of a number.

#include <algorithm>
#include <optional>

#include "plugins/simplify/constants.h"
#include "plugins/simplify/movement/shapes.h"
#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

bool IsBroadcast(Node node) { return node.IsAny({"Expand", "ConstantOfShape"}); }
Value TargetOf(Node broadcast) { return broadcast.inputs().back(); }
Value SourceOf(Node broadcast, Rewriter& graph) {
  return broadcast.Is("Expand") ? broadcast.input(0) : FillOf(broadcast.output(), graph);
}

// Whether some operand has each size of `result`, so that they broadcast to it by themselves.
bool Span(const Values& operands, Value result) {
  for (int64_t axis = -result.rank(); axis < 0; ++axis) {
    const auto has_size = [&](Value operand) { return operand.dim(axis) == result.dim(axis); };
    if (std::ranges::none_of(operands, has_size)) return false;
  }
  return result.has_rank() && std::ranges::all_of(operands, [](Value operand) {
           return !operand || operand.has_rank();
         });
}

Outcome SinkThroughElementwise(Node node, Rewriter& graph) {
  constexpr int64_t kFirstOpsetWhereAllBroadcast = 8;
  if (!IsElementwise(node) || graph.opset() < kFirstOpsetWhereAllBroadcast) return NoMatch();
  for (size_t i = 0; i < node.input_count(); ++i) {
    const Node broadcast = node.input(i).producer();
    if (!IsBroadcast(broadcast)) continue;
    Values inputs = node.inputs();
    inputs[i] = SourceOf(broadcast, graph);
    if (Span(inputs, node.output())) return graph.Replace(node, graph.Clone(node, inputs));
    if (broadcast.output().has_one_use() && broadcast.graph() == node.graph() &&
        !Span({inputs[i]}, broadcast.output())) {
      return graph.Replace(node,
                           graph.Build("Expand", {graph.Clone(node, inputs), TargetOf(broadcast)}));
    }
  }
  return NoMatch();
}

Outcome MergeExpands(Node expand, Rewriter& graph) {
  const Node inner = expand.input(0).producer();
  if (!IsBroadcast(inner) || !expand.output().has_rank()) return NoMatch();
  const Value merged = graph.Build("Expand", {SourceOf(inner, graph), expand.input(1)});
  return SameShape(merged, expand.output()) ? graph.Replace(expand, merged) : NoMatch();
}

// The result's shape has to be computed anew, which pays only if the Expand then disappears.
bool EndsInElementwise(Value value) {
  constexpr int kMaxSteps = 4;
  Node user = value.only_user();
  for (int i = 0; i < kMaxSteps && user.IsAny({"Expand", "Gather"}); ++i) {
    user = user.output().only_user();
  }
  return IsElementwise(user);
}

Outcome SinkThroughLookup(Node gather, Rewriter& graph) {
  const Node broadcast = gather.input(1).producer();
  if (!IsBroadcast(broadcast) || gather.attribute("axis").Int() != 0 ||
      !broadcast.output().has_one_use() || !gather.output().has_rank() ||
      !EndsInElementwise(gather.output())) {
    return NoMatch();
  }
  const Value rows = graph.Clone(gather, {gather.input(0), SourceOf(broadcast, graph)});
  Shape target = gather.output().shape();
  std::fill(target.begin() + broadcast.output().rank(), target.end(), 1);
  return graph.Replace(gather, graph.Build("Expand", {rows, graph.Dims(target)}));
}

Outcome PickFromUniform(Node pick, Rewriter& graph) {
  const Value data = pick.input(0);
  if (!(IsSmallConstant(data) || IsBroadcast(data.producer())) || !pick.output().has_rank() ||
      !EndsInElementwise(pick.output())) {
    return NoMatch();
  }
  const Value fill = FillOf(data, graph);
  if (!fill) return NoMatch();
  return graph.Replace(pick, graph.Build("Expand", {fill, graph.Dims(pick.output().shape())}));
}

const Registered kPass(Pass{
    .name = "sink-broadcasts",
    .doc = "Moves Expand and ConstantOfShape down to where an operator broadcasts anyway.",
    .stages = {"simplify", "combine"},
    .order = 125,
    .rules = {{SinkThroughElementwise},
              {"Expand", MergeExpands},
              {"Gather", SinkThroughLookup},
              {{"Slice", "Gather", "GatherElements"}, PickFromUniform}},
});

}  // namespace
}  // namespace smelt::simplify
