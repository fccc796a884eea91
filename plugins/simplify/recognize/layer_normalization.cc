// d = x - mean(x);  d / sqrt(mean(d^2) + epsilon)  =>  LayerNormalization(x, ones)
// LayerNormalization(x, ones) * scale              =>  LayerNormalization(x, scale)
// LayerNormalization(x, scale) + bias              =>  LayerNormalization(x, scale, bias)
//
// Both means must be over the same axes, and those must be the last.

#include "plugins/simplify/recognize/statistics.h"
#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

constexpr std::string_view kOp = "LayerNormalization";

Outcome RecognizeCore(Node root, Rewriter& graph) {
  if (!RootMeanSquare::MayEndAt(root)) return NoMatch();
  Capture x;
  Capture mean;
  RootMeanSquare parts;
  SMELT_TRY(Match(root, parts.Normalizing(Op("Sub", {x, Statistic("ReduceMean", x).As(mean)}))));
  if (ReducedAxes(mean.node()) != ReducedAxes(parts.mean_square.node())) {
    return Decline("the mean and the variance are over different axes");
  }
  return ReplaceByNormalization(root, kOp, *x, parts, graph);
}

Outcome RecognizeScale(Node product, Rewriter& graph) { return AbsorbScale(product, kOp, graph); }

Outcome RecognizeBias(Node sum, Rewriter& graph) {
  Capture normalized;
  Capture term;
  SMELT_TRY(Match(sum, Op("Add", {Op(kOp, {Pattern(), Pattern()}).As(normalized), term})));
  const Node node = normalized.node();
  const Value bias = AsParameterOf(node, *term, graph);
  if (!bias) return NoMatch();
  return graph.Replace(sum, graph.Clone(node, {node.input(0), node.input(1), bias}));
}

const Registered kPass(Pass{
    .name = "recognize-layer-normalization",
    .doc = "Turns the formula of LayerNormalization into the operator (opset 17).",
    .level = 2,
    .stages = {"simplify"},
    .order = 310,
    .rules = {{{"Div", "Mul"}, RecognizeCore}, {"Mul", RecognizeScale}, {"Add", RecognizeBias}},
});

}  // namespace
}  // namespace smelt::simplify
