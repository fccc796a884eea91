#include "plugins/simplify/linear_layer.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "plugins/simplify/constants.h"

namespace smelt::simplify {
namespace {

// A larger factor could make a weight overflow although the layer's result does not.
constexpr double kLargestScale = 1e18;
// A larger addend rounds the result, and some models add one for just that.
constexpr double kLargestShift = 65536;

bool IsWithin(Value constant, double limit) {
  const std::optional<std::vector<double>> numbers = constant.floats();
  return numbers &&
         std::ranges::all_of(*numbers, [&](double number) { return std::abs(number) <= limit; });
}

}  // namespace

bool IsInferenceBatchNorm(Node node) {
  for (size_t i = 1; i < node.output_count(); ++i) {
    if (node.output(i)) return false;
  }
  return node.Is("BatchNormalization") && node.attribute("training_mode").Int() == 0 &&
         node.input(1).rank() == 1;
}

std::optional<LinearLayer> LinearLayer::Producing(Value output) {
  LinearLayer layer;
  layer.output_ = output;
  layer.node_ = output.producer();
  if (layer.node_.Is("Add")) {
    const auto [product, bias] = SplitOperands(layer.node_);
    if (!product.producer().Is("MatMul") || !SameShape(product, output)) return std::nullopt;
    layer.node_ = product.producer();
    layer.bias_ = bias;
  } else if (layer.node_.IsAny({"Conv", "ConvTranspose", "Gemm"}) ||
             IsInferenceBatchNorm(layer.node_)) {
    layer.bias_ = layer.node_.input(2);
  } else if (!layer.node_.Is("MatMul")) {
    return std::nullopt;
  }

  const Value weight = layer.node_.input(1);
  if (!weight.is_constant() || (layer.bias_ && !layer.bias_.is_constant()) ||
      !IsFloat(output.element_type()) || weight.element_type() != output.element_type() ||
      !output.has_rank()) {
    return std::nullopt;
  }
  if (layer.node_.Is("MatMul")) {
    if (weight.rank() < 2) return std::nullopt;
    layer.channel_axis_ = output.rank() - 1;
  }
  layer.channels_ = output.dim(layer.channel_axis_).constant().value_or(0);
  return layer.channels_ > 0 ? std::optional(layer) : std::nullopt;
}

bool LinearLayer::IsPerChannel(Value constant) const {
  if (!constant.is_constant() || constant.rank() > output_.rank()) return false;
  int64_t axis = output_.rank() - constant.rank();
  return std::ranges::all_of(constant.shape(), [&](Dim size) {
    return size == (axis++ == channel_axis_ ? channels_ : 1) || size == 1;
  });
}

Value LinearLayer::ToVector(Value constant, Rewriter& graph) const {
  const Value vector =
      graph.Build("Expand", {graph.Reshape(constant, {-1}), graph.Ints({channels_})});
  return vector.producer() ? graph.Evaluate(vector.producer())[0] : vector;
}

Outcome LinearLayer::CheckFoldable(bool scales, const Rewriter& graph) const {
  if (!output_.has_one_use() || !node_.output().has_one_use()) {
    return Decline("the layer's result has another reader");
  }
  if (BitsOf(output_.element_type()) < 32) return Decline("16-bit weights would lose precision");
  const Value weight = node_.input(1);
  // A backend packs a copy for each use anyway.
  if (scales && !weight.has_one_use() && !IsSmallConstant(weight) && !graph.is_compiling()) {
    return Decline("the weight is shared, and would be stored twice");
  }
  return Ok();
}

Value LinearLayer::ScaledWeight(Value scale, Rewriter& graph) const {
  const Value weight = node_.input(1);
  if (node_.Is("ConvTranspose")) {
    // The weight is [group * inputs, outputs, kernel...], and a channel is a group and an output.
    const std::vector<int64_t> shape = *weight.static_shape();
    const int64_t groups = node_.attribute("group").Int(1);
    const Value grouped = graph.Reshape(weight, {groups, shape[0] / groups, shape[1], -1});
    return graph.Reshape(graph.Mul(grouped, graph.Reshape(scale, {groups, 1, -1, 1})), shape);
  }
  if (!node_.Is("Conv") && node_.attribute("transB").Int() == 0) return graph.Mul(weight, scale);
  std::vector<int64_t> along_first_axis(weight.rank(), 1);
  along_first_axis[0] = channels_;
  return graph.Mul(weight, graph.Reshape(scale, along_first_axis));
}

Outcome LinearLayer::Fold(Value scale, Value shift, Rewriter& graph, Value& result) const {
  if (scale && !IsWithin(scale, kLargestScale)) return Decline("a factor is huge or not finite");
  if (shift && !IsWithin(shift, kLargestShift)) return Decline("an addend is huge or not finite");
  if (shift && IsSmallConstant(bias_) && !IsWithin(bias_, kLargestShift)) {
    return Decline("the bias is huge or not finite");
  }
  const float beta = node_.attribute("beta").Float(1);
  Value bias = bias_;
  if (bias && beta != 1) bias = graph.Mul(bias, graph.Scalar(bias.element_type(), beta));
  if (bias && scale) bias = graph.Mul(bias, scale);
  if (shift) bias = bias ? graph.Add(bias, shift) : shift;

  Values inputs = node_.inputs();
  if (scale) inputs[1] = ScaledWeight(scale, graph);
  if (!inputs[1].is_constant() || (bias && !bias.is_constant())) {
    return Decline("the new weights are too large to fold");
  }
  if (node_.Is("MatMul")) {
    result = scale ? graph.Clone(node_, inputs) : node_.output();
    if (bias) result = graph.Add(result, bias);
    return Ok();
  }
  if (bias) {
    inputs.resize(std::max<size_t>(inputs.size(), 3));
    inputs[2] = bias;
  }
  result = graph.Clone(node_, inputs, {Attribute::Without("beta")});
  return Ok();
}

}  // namespace smelt::simplify
