// BatchNormalization(Conv(x, w, b), gain, shift, mean, variance)
//   =>  Conv(x, w * s, (b - mean) * s + shift)      s = gain / sqrt(variance + epsilon)
//
// The same for ConvTranspose, Gemm, and a MatMul whose columns are the channels.

#include <optional>

#include "plugins/simplify/linear_layer.h"
#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

constexpr float kDefaultEpsilon = 1e-5F;

Outcome FoldBatchNorm(Node norm, Rewriter& graph) {
  const std::optional<LinearLayer> layer = LinearLayer::Producing(norm.input(0));
  if (!layer || !IsInferenceBatchNorm(norm)) return NoMatch();
  if (layer->channel_axis() != 1 || layer->output().rank() < 2) {
    return Decline("its channels are not the layer's");
  }
  for (size_t i = 1; i <= 4; ++i) {
    if (!norm.input(i).is_constant()) return Decline("its parameters are not constant");
  }
  SMELT_TRY(layer->CheckFoldable(true, graph));

  const ElementType type = norm.output().element_type();
  const auto parameter = [&](size_t index) { return graph.Cast(norm.input(index), type); };
  const Value epsilon = graph.Scalar(type, norm.attribute("epsilon").Float(kDefaultEpsilon));
  const Value deviation = graph.Build("Sqrt", {graph.Add(parameter(4), epsilon)});
  const Value scale = graph.Div(parameter(1), deviation);
  const Value scaled_mean = graph.Mul(parameter(3), scale);
  Value folded;
  SMELT_TRY(layer->Fold(scale, graph.Sub(parameter(2), scaled_mean), graph, folded));
  return graph.Replace(norm, folded);
}

const Registered kPass(Pass{
    .name = "fold-batch-norm",
    .doc = "Merges a BatchNormalization into the weights of the layer before it.",
    .level = 2,
    .modes = {Mode::kInfer},
    .stages = {"combine"},
    .order = 400,
    .rules = {{"BatchNormalization", FoldBatchNorm}},
});

}  // namespace
}  // namespace smelt::simplify
