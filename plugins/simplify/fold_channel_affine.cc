// Conv(x, w, b) * s  =>  Conv(x, w * s, b * s)
// Conv(x, w, b) + t  =>  Conv(x, w, b + t)
//
// The same for Div and Sub, and for the other linear layers. The constant must be one number for
// each output channel.

#include <optional>

#include "plugins/simplify/constants.h"
#include "plugins/simplify/linear_layer.h"
#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

Outcome FoldChannelAffine(Node node, Rewriter& graph) {
  const auto [operand, constant] = SplitOperands(node);
  const std::optional<LinearLayer> layer = LinearLayer::Producing(operand);
  const bool scales = node.IsAny({"Mul", "Div"});
  if (!layer || !(scales || layer->has_place_for_bias())) return NoMatch();
  if (!layer->IsPerChannel(constant)) return Decline("the constant is not one for each channel");
  SMELT_TRY(layer->CheckFoldable(scales, graph));

  Value vector = layer->ToVector(constant, graph);
  if (node.Is("Div")) vector = graph.Build("Reciprocal", {vector});
  if (node.Is("Sub")) vector = graph.Build("Neg", {vector});
  Value folded;
  SMELT_TRY(layer->Fold(scales ? vector : Value(), scales ? Value() : vector, graph, folded));
  return graph.Replace(node, folded);
}

const Registered kPass(Pass{
    .name = "fold-channel-affine",
    .doc = "Merges a constant factor or addend into the weights of the layer before it.",
    .level = 2,
    .modes = {Mode::kInfer},
    .stages = {"combine"},
    .order = 410,
    .rules = {{{"Mul", "Div", "Add", "Sub"}, FoldChannelAffine}},
});

}  // namespace
}  // namespace smelt::simplify
