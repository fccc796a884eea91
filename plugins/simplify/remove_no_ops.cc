// Identity(x), Cast(x) to its own type, Reshape(x) to its own shape, and their like  =>  x
//
// An unchanged shape is not enough for an operator that can also reverse, shift or permute.

#include <algorithm>

#include "plugins/simplify/constants.h"
#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

bool KeepsShape(Node node) { return SameShape(node.input(0), node.output()); }

Outcome BypassIf(bool is_no_op, Node node, Rewriter& graph) {
  return is_no_op ? graph.Replace(node, node.input(0)) : NoMatch();
}

Outcome BypassSingle(Node node, Rewriter& graph) {
  const size_t count = node.Is("Split") ? node.output_count() : node.input_count();
  return BypassIf(count == 1, node, graph);
}

Outcome BypassSameShape(Node node, Rewriter& graph) {
  return BypassIf(KeepsShape(node), node, graph);
}

Outcome BypassCast(Node cast, Rewriter& graph) {
  const ElementType type = cast.input(0).element_type();
  return BypassIf(BitsOf(type) > 0 && type == cast.output().element_type(), cast, graph);
}

Outcome BypassSlice(Node slice, Rewriter& graph) {
  if (!KeepsShape(slice)) return NoMatch();
  if (!slice.input(4)) return BypassIf(true, slice, graph);
  const auto steps = slice.input(4).ints();
  const auto is_forward = [](int64_t step) { return step > 0; };
  return BypassIf(steps && std::ranges::all_of(*steps, is_forward), slice, graph);
}

Outcome BypassPad(Node pad, Rewriter& graph) {
  return BypassIf(UniformValue(pad.input(1)) == 0.0, pad, graph);
}

Outcome BypassTranspose(Node transpose, Rewriter& graph) {
  const Attribute perm = transpose.attribute("perm");
  const int64_t rank = transpose.input(0).rank();
  return BypassIf(perm ? std::ranges::is_sorted(perm.Ints()) : rank == 0 || rank == 1, transpose,
                  graph);
}

Outcome BypassPool(Node pool, Rewriter& graph) {
  const auto all_are = [&](const char* name, int64_t number) {
    return std::ranges::all_of(pool.attribute(name).Ints(), [&](int64_t n) { return n == number; });
  };
  return BypassIf(all_are("kernel_shape", 1) && all_are("strides", 1) && all_are("pads", 0), pool,
                  graph);
}

Outcome BypassDropout(Node dropout, Rewriter& graph) {
  const Value training = dropout.input(2);
  if (training && training.int_scalar() != 0) return NoMatch();
  if (graph.mode() == Mode::kTrain) return Decline("training needs its Dropout");
  return graph.Replace(dropout, dropout.input(0));
}

const Registered kPass(Pass{
    .name = "remove-no-ops",
    .doc = "Removes the nodes whose result is their input.",
    .stages = {"simplify", "combine"},
    .order = 30,
    .rules = {{{"Identity", "Concat", "Split", "Sum", "Mean", "Min", "Max"}, BypassSingle},
              {{"Reshape", "Flatten", "Squeeze", "Expand", "Tile", "ReduceSum", "ReduceMean",
                "ReduceProd", "ReduceMin", "ReduceMax"},
               BypassSameShape},
              {{"Cast", "CastLike"}, BypassCast},
              {"Slice", BypassSlice},
              {"Pad", BypassPad},
              {"Transpose", BypassTranspose},
              {{"MaxPool", "AveragePool"}, BypassPool},
              {"Dropout", BypassDropout}},
});

}  // namespace
}  // namespace smelt::simplify
