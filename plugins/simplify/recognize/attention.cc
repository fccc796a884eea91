// Softmax(scale * q @ kt + mask) @ v  =>  Attention<scale>(q, Transpose(kt), v, mask)
//
// The scale may be on q, on kt or on their product, and the mask may be missing.
//
// The operator gives zeros, in some runtimes, for a row that the mask hides entirely. The formula
// gives NaN if the row is -inf, so such a mask needs the guard Where(IsNaN(p), 0, p) on the
// probabilities, and the guard moves to the result. It gives the mean of v if the row is the lowest
// finite number, which ONNX Runtime takes for -inf; the next number up has the formula's effect.

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "plugins/simplify/constants.h"
#include "smelt/plugin/pass.h"
#include "smelt/plugin/pattern.h"

namespace smelt::simplify {
namespace {

constexpr float kLowest = std::numeric_limits<float>::lowest();
constexpr int kMaxMaskNodes = 32;

// A value that may be multiplied or divided by a number.
struct Scaled {
  Pattern Of(const Pattern& value) {
    const auto is_scalar = [](Value number) { return number.scalar().has_value(); };
    return OneOf({Op("Mul", {value, Pattern(factor).If(is_scalar)}),
                  Op("Div", {value, Pattern(divisor).If(is_scalar)}), value});
  }
  double scale() const { return factor->scalar().value_or(1) / divisor->scalar().value_or(1); }

  Capture factor;
  Capture divisor;
};

bool IsOverLastAxis(Value softmax) {
  const int64_t axis = softmax.producer().attribute("axis").Int(-1);
  return softmax.rank() == 4 && (axis == -1 || axis == 3);
}

// Whether the mask provably has no element that passes `test`.
bool Lacks(Value mask, bool (*test)(double)) {
  std::vector<Value> sources = {mask};
  for (int steps = 0; !sources.empty(); ++steps) {
    const Value source = sources.back();
    const Node node = source.producer();
    sources.pop_back();
    if (steps > kMaxMaskNodes) return false;
    if (node.Is("Where")) {
      sources.insert(sources.end(), {node.input(1), node.input(2)});
    } else if (node.IsAny({"Expand", "Gather", "Reshape", "Slice", "Squeeze", "Unsqueeze"})) {
      sources.push_back(node.input(0));
    } else if (!IsSmallConstant(source) || std::ranges::any_of(*source.floats(), test)) {
      return false;
    }
  }
  return true;
}

// The operator does not broadcast q, k and v.
bool FitsOperator(Value q, Value kt, Value v, Value mask) {
  if (q.rank() != 4 || kt.rank() != 4 || v.rank() != 4) return false;
  if (mask && (!mask.has_rank() || mask.rank() > 4)) return false;
  const Shape scores = {q.dim(0), q.dim(1), q.dim(2), kt.dim(3)};
  for (int64_t axis = 0; axis < 4; ++axis) {
    if (axis < 2 && (kt.dim(axis) != scores[axis] || v.dim(axis) != scores[axis])) return false;
    const Dim size = mask.dim(axis - 4);
    if (size && size != 1 && size != scores[axis]) return false;
  }
  return true;
}

Value MaskForOperator(Value mask, Dim queries, Dim keys, Rewriter& graph) {
  if (!Lacks(mask, [](double bias) { return bias == kLowest; })) {
    const Value lowest = graph.Scalar(ElementType::kF32, kLowest);
    const Value next = graph.Scalar(ElementType::kF32, std::nextafter(kLowest, 0.0F));
    mask = graph.Build("Where", {graph.Build("Equal", {mask, lowest}), next, mask});
  }
  if (mask.dim(-2) == queries && mask.dim(-1) == keys) return mask;
  return graph.Build("Expand", {mask, graph.Dims({queries, keys})});
}

Outcome RecognizeAttention(Node root, Rewriter& graph) {
  if (!root.input(0).producer().IsAny({"Softmax", "Where"})) return NoMatch();
  Capture q, kt, v, mask, weights, zero;
  Scaled on_q, on_kt, on_product;
  const Pattern scores = on_product.Of(Op("MatMul", {on_q.Of(q), on_kt.Of(kt)}));
  const Pattern softmax =
      Op("Softmax", {OneOf({Op("Add", {scores, mask}), scores})}).If(IsOverLastAxis).As(weights);
  const Pattern guarded = Op("Where", {Op("IsNaN", {weights}), Number(0).As(zero), softmax});
  SMELT_TRY(Match(root, Op("MatMul", {OneOf({guarded, softmax}), v})));

  const ElementType type = q->element_type();
  if (type != ElementType::kF32 && type != ElementType::kF16) return NoMatch();
  if (!FitsOperator(*q, *kt, *v, *mask)) return Decline("the operands broadcast");
  if (*mask && type != ElementType::kF32) return Decline("a 16-bit mask rounds differently");
  if (*mask && !*zero && !Lacks(*mask, [](double bias) { return !std::isfinite(bias); })) {
    return Decline("a row may be fully masked, unguarded");
  }
  // The operator takes the scale's root.
  const float scale = static_cast<float>(on_q.scale() * on_kt.scale() * on_product.scale());
  if (!std::isnormal(scale) || scale < 0) return Decline("the scale is not a positive number");

  const Value k = graph.Transpose(*kt, {0, 1, 3, 2});
  const Value bias = *mask ? MaskForOperator(*mask, q->dim(2), kt->dim(3), graph) : Value();
  Value y = graph.Build("Attention", {*q, k, *v, bias}, {{"scale", scale}});
  if (*zero) y = graph.Build("Where", {graph.Build("IsNaN", {y}), *zero, y});
  return graph.Replace(root, y);
}

const Registered kPass(Pass{
    .name = "recognize-attention",
    .doc = "Turns scaled dot-product attention into the operator Attention (opset 23).",
    .level = 2,
    .targets = {"onnx"},
    .stages = {"simplify"},
    .order = 330,
    .rules = {{"MatMul", RecognizeAttention}},
});

}  // namespace
}  // namespace smelt::simplify
