// Conv(x[N, C, H, W], w[K, C, 1, 1])  =>  MatMul(w[K, C], x[N, C, H * W])
//
// Between a model's input and its output, which are row-major, a convolution would turn both.

#include <algorithm>

#include "smelt/kit/primitives.h"
#include "smelt/kit/tensor.h"
#include "smelt/plugin/pass.h"

namespace smelt::fusion {
namespace {

constexpr int64_t kFewestPositions = 64;

bool LeadsToAnOutput(Value value) {
  while (kit::ClassOf(value.only_user()) == kit::Class::kElementwise)
    value = value.only_user().output();
  return value.is_graph_output();
}

Outcome Multiply(Node conv, Rewriter& graph) {
  const Value x = conv.input(0), weights = conv.input(1);
  const auto all_are = [&](const char* name, int64_t number) {
    return std::ranges::all_of(conv.attribute(name).Ints(),
                               [&](int64_t each) { return each == number; });
  };
  const Dim positions = Product(kit::Slice(x.shape(), 2, x.rank()));
  if (!x.is_graph_input() || !LeadsToAnOutput(conv.output()) ||
      conv.attribute("group").Int(1) != 1 ||
      Product(kit::Slice(weights.shape(), 2, weights.rank())) != 1 || !all_are("strides", 1) ||
      !all_are("pads", 0) || Typical(positions) < kFewestPositions) {
    return NoMatch();
  }
  const Value product = graph.MatMul(graph.ReshapeTo(weights, {weights.dim(0), weights.dim(1)}),
                                     graph.ReshapeTo(x, {x.dim(0), x.dim(1), positions}));
  return graph.Replace(conv, graph.ReshapeTo(product, conv.output().shape()));
}

const Registered kPass(Pass{
    .name = "multiply-pointwise",
    .doc = "Makes a MatMul of a pointwise convolution that has no other beside it.",
    .kind = PassKind::kBackend,
    .targets = {"cpu"},
    .stages = {"layout"},
    .order = -2,
    .rules = {{"Conv", Multiply}},
});

}  // namespace
}  // namespace smelt::fusion
