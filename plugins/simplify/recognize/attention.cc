// Softmax(scale * q @ kt + mask) @ v  =>  Attention<scale>(q, Transpose(kt), v, mask)
//
// The scale may be on q, on kt or on their product, and the mask may be missing.
//
// A row that the mask hides entirely is NaN in the formula, and NaN or zero from the operator, by
// runtime. So a mask that could do that needs the guard Where(IsNaN(p), 0, p) on the
// probabilities, and the guard moves to the result.

#include <algorithm>
#include <cmath>

#include "plugins/simplify/constants.h"
#include "smelt/plugin/pass.h"
#include "smelt/plugin/pattern.h"

namespace smelt::simplify {
namespace {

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

bool IsFinite(Value mask) {
  return IsSmallConstant(mask) &&
         std::ranges::all_of(*mask.floats(), [](double bias) { return std::isfinite(bias); });
}

// The operator broadcasts neither its operands nor the mask's last two axes.
bool FitsOperator(Value q, Value kt, Value v, Value mask) {
  if (q.rank() != 4 || kt.rank() != 4 || v.rank() != 4) return false;
  for (int64_t axis : {0, 1}) {
    if (q.dim(axis) != kt.dim(axis) || q.dim(axis) != v.dim(axis)) return false;
    const Dim size = mask.dim(axis - 4);
    if (size && size != 1 && size != q.dim(axis)) return false;
  }
  return !mask || (mask.rank() <= 4 && mask.dim(-1) == kt.dim(3) && mask.dim(-2) == q.dim(2));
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
  if (*mask && !*zero && !IsFinite(*mask)) return Decline("a row may be fully masked, unguarded");
  // The operator takes the scale's root.
  const float scale = static_cast<float>(on_q.scale() * on_kt.scale() * on_product.scale());
  if (!std::isnormal(scale) || scale < 0) return Decline("the scale is not a positive number");

  const Value k = graph.Transpose(*kt, {0, 1, 3, 2});
  Value y = graph.Build("Attention", {*q, k, *v, *mask}, {{"scale", scale}});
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
