// Transpose(Reshape(MatMul(x, w))) * s  =>  Transpose(Reshape(MatMul(x, w * s)))
// a, b = Split(MatMul(x, w))  a * s     =>  a, b = Split(MatMul(x, w * [s, s, 1, 1]))
// MatMul(a * s, b * t)                  =>  MatMul(a * (s * t), b)
//
// A scalar factor moves up through data movement, and through the left operand of a product, to a
// layer with constant weights. No value on the way may have another reader.

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <vector>

#include "plugins/simplify/constants.h"
#include "plugins/simplify/linear_layer.h"
#include "plugins/simplify/movement/shapes.h"
#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

constexpr int kMaxSteps = 12;
constexpr double kMaxExponent = 16;

// The elements whose row-major index i has (i / stride) % size in [begin, end). A reshape changes
// none of these numbers.
struct Part {
  Dim stride;
  int64_t size;
  int64_t begin;
  int64_t end;
};

Dim StrideOf(Value value, int64_t axis) {
  const Shape shape = value.shape();
  return Product(Shape(shape.begin() + axis + 1, shape.end()));
}

// Where `piece` lies in the input of its Split.
std::optional<Part> PartOfSplit(Value piece) {
  const Node split = piece.producer();
  const Value whole = split.input(0);
  const int64_t axis = Normalized(split.attribute("axis").Int(), whole.rank());
  if (!whole.dim(axis).is_constant()) return std::nullopt;
  int64_t end = 0;
  for (const Value output : split.outputs()) {
    const std::optional<int64_t> size = output.dim(axis).constant();
    if (!size) break;
    end += *size;
    if (output == piece) {
      return Part{StrideOf(whole, axis), *whole.dim(axis).constant(), end - *size, end};
    }
  }
  return std::nullopt;
}

// The same elements in the input of a Transpose, if they are a range of one of its axes.
std::optional<Part> BeforeTranspose(Part part, Node transpose) {
  const Value output = transpose.output();
  const std::vector<int64_t> perm = PermOf(transpose);
  for (int64_t axis = 0; axis < std::min(output.rank(), std::ssize(perm)); ++axis) {
    if (output.dim(axis) == part.size && StrideOf(output, axis) == part.stride) {
      part.stride = StrideOf(transpose.input(0), perm[axis]);
      return part;
    }
  }
  return std::nullopt;
}

// Nothing unless the part consists of whole channels.
std::vector<double> ChannelFactors(const LinearLayer& layer, const std::optional<Part>& part,
                                   double factor) {
  std::vector<double> factors(layer.channels(), factor);
  if (!part) return factors;
  const Dim channel_stride = StrideOf(layer.output(), layer.channel_axis());
  const int64_t run = FloorDiv(part->stride, channel_stride).constant().value_or(0);
  if (run <= 0 || part->size <= 0 || channel_stride * run != part->stride ||
      layer.channels() % run != 0 || layer.channels() / run % part->size != 0) {
    return {};
  }
  for (int64_t channel = 0; channel < layer.channels(); ++channel) {
    const int64_t index = channel / run % part->size;
    if (index < part->begin || index >= part->end) factors[channel] = 1;
  }
  return factors;
}

Outcome FoldScale(Node scaling, Rewriter& graph) {
  const auto [scaled, constant] = SplitOperands(scaling);
  const std::optional<double> number = constant.scalar();
  if (!number || !SameShape(scaled, scaling.output())) return NoMatch();

  Value value = scaled;
  std::optional<Part> part;
  std::optional<LinearLayer> layer;
  for (int step = 0; !(layer = LinearLayer::Producing(value)); ++step) {
    const Node node = value.producer();
    if (step == kMaxSteps || !value.has_one_use()) return NoMatch();
    if (node.Is("Split") && !part) {
      part = PartOfSplit(value);
      if (!part) return NoMatch();
    } else if (node.Is("Transpose") && part) {
      part = BeforeTranspose(*part, node);
      if (!part) return NoMatch();
    } else if (!node.IsAny({"Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}) &&
               (!node.Is("MatMul") || part)) {
      return NoMatch();
    }
    value = node.input(0);
  }
  if (value == scaled) return NoMatch();  // for fold-channel-affine
  SMELT_TRY(layer->CheckFoldable(true, graph));
  const std::vector<double> factors =
      ChannelFactors(*layer, part, scaling.Is("Div") ? 1 / *number : *number);
  if (factors.empty()) return Decline("the scaled part is not a set of the layer's channels");

  const Value exact =
      graph.Constant(ElementType::kF64, {layer->channels()}, std::as_bytes(std::span(factors)));
  Value folded;
  SMELT_TRY(layer->Fold(graph.Cast(exact, value.element_type()), Value(), graph, folded));
  return graph.Replace({value, scaling.output()}, {folded, scaled});
}

// The factor of a value that is a scalar multiple of another, and has no other reader.
ConstantOperand OnlyScalarMultiple(Value value) {
  const ConstantOperand operands = SplitOperands(value.producer());
  const bool matches = value.producer().Is("Mul") && value.has_one_use() &&
                       operands.constant.scalar() && SameShape(operands.other, value);
  return matches ? operands : ConstantOperand{};
}

Outcome ScaleOneOperand(Node product, Rewriter& graph) {
  const auto [a, s] = OnlyScalarMultiple(product.input(0));
  const auto [b, t] = OnlyScalarMultiple(product.input(1));
  if (!a || !b || !IsFloat(a.element_type())) return NoMatch();
  // In 16 bits, the two factors are there to keep the operands in range.
  const double factor = *s.scalar() * *t.scalar();
  if (BitsOf(a.element_type()) < 32 || !(std::abs(std::log2(std::abs(factor))) < kMaxExponent)) {
    return Decline("one factor for both operands could leave their range");
  }
  const Value scaled = graph.Mul(a, graph.Scalar(a.element_type(), factor));
  return graph.Replace(product, graph.MatMul(scaled, b));
}

const Registered kPass(Pass{
    .name = "fold-scale",
    .doc = "Moves a scalar factor through Reshape, Transpose and Split into a layer's weights.",
    .level = 2,
    .modes = {Mode::kInfer},
    .stages = {"combine"},
    .order = 420,
    .rules = {{{"Mul", "Div"}, FoldScale}, {"MatMul", ScaleOneOperand}},
});

}  // namespace
}  // namespace smelt::simplify
