// x * 1, x + 0, Neg(Neg(x)), Where(true, x, y)  =>  x
// x + Neg(y)  =>  x - y
// (x * a) * b  =>  x * (a * b)
//
// An operand goes only if it does not widen the result. Identities that fail for NaN or infinity,
// such as x * 0 and x - x, are not here. Nor are sums of floats regrouped: (x + big) - big is how
// some models round.

#include <cmath>
#include <optional>
#include <string_view>
#include <vector>

#include "plugins/simplify/constants.h"
#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

struct Neutral {
  std::string_view op;
  double operand;
};
constexpr Neutral kNeutrals[] = {{"Add", 0}, {"Sub", 0}, {"Mul", 1}, {"Div", 1},
                                 {"Pow", 1}, {"And", 1}, {"Or", 0},  {"Xor", 0}};

Outcome ReplaceUnlessWidened(Node node, Value operand, Rewriter& graph) {
  if (!SameShape(operand, node.output())) return Decline("another operand may widen the result");
  return graph.Replace(node, operand);
}

// Runtimes fuse a decomposed normalization only with its gain and its shift, neutral or not.
bool MayEndNormalization(Node node, const ConstantOperand& operands) {
  const Node producer = operands.other.producer();
  return operands.constant.element_count() != 1 && IsFloat(operands.other.element_type()) &&
         (node.Is("Mul") ? producer.IsAny({"Div", "Mul", "Cast"})
                         : node.Is("Add") && producer.Is("Mul"));
}

Outcome DropNeutralOperand(Node node, Rewriter& graph) {
  const ConstantOperand operands = SplitOperands(node);
  const std::optional<double> number = UniformValue(operands.constant);
  for (const Neutral& neutral : kNeutrals) {
    if (!node.Is(neutral.op) || number != neutral.operand) continue;
    if (graph.level() < 2 && *number == 0 && IsFloat(node.output().element_type())) {
      return Decline("adding zero changes the sign of a zero");
    }
    if (!graph.is_compiling() && MayEndNormalization(node, operands)) {
      return Decline("a runtime may fuse it into a normalization");
    }
    if (operands.constant.rank() == 0) return graph.Replace(node, operands.other);
    return ReplaceUnlessWidened(node, operands.other, graph);
  }
  return NoMatch();
}

Outcome DropEqualOperand(Node node, Rewriter& graph) {
  if (node.input_count() != 2 || node.input(0) != node.input(1)) return NoMatch();
  return graph.Replace(node, node.input(0));
}

Outcome CancelInverse(Node outer, Rewriter& graph) {
  const Node inner = outer.input(0).producer();
  return inner.Is(outer.type()) ? graph.Replace(outer, inner.input(0)) : NoMatch();
}

Outcome DropRepetition(Node outer, Rewriter& graph) {
  const Node inner = outer.input(0).producer();
  return inner.Is(outer.type()) ? graph.Replace(outer, inner.output()) : NoMatch();
}

Outcome AbsorbNegation(Node sum, Rewriter& graph) {
  for (const size_t side : {1, 0}) {
    const Node negation = sum.input(side).producer();
    if (!negation.Is("Neg") || (side == 0 && sum.Is("Sub"))) continue;
    return graph.Replace(
        sum, graph.Build(sum.Is("Add") ? "Sub" : "Add", {sum.input(1 - side), negation.input(0)}));
  }
  return NoMatch();
}

Outcome SimplifyWhere(Node where, Rewriter& graph) {
  const Value condition = where.input(0);
  if (const std::optional<double> always = UniformValue(condition)) {
    return ReplaceUnlessWidened(where, where.input(*always != 0 ? 1 : 2), graph);
  }
  if (where.input(1) == where.input(2)) return ReplaceUnlessWidened(where, where.input(1), graph);
  if (!condition.producer().Is("Not")) return NoMatch();
  return graph.Replace(
      where, graph.Clone(where, {condition.producer().input(0), where.input(2), where.input(1)}));
}

// Whether the second factor never brings back what the first made overflow or vanish, and the
// product of the two is an ordinary number.
bool FactorsCombine(Value first, Value second) {
  constexpr double kLargest = 1e15;
  bool grows = false;
  bool shrinks = false;
  for (const Value factors : {first, second}) {
    for (const double factor : factors.floats().value_or(std::vector<double>())) {
      const double size = std::abs(factor);
      if (!(size <= kLargest && size >= 1 / kLargest)) return false;
      grows |= size > 1;
      shrinks |= size < 1;
    }
  }
  return BitsOf(first.element_type()) >= 32 && !(grows && shrinks);
}

Outcome MergeConstants(Node outer, Rewriter& graph) {
  const auto [middle, second] = SplitOperands(outer);
  if (!middle.producer().Is(outer.type()) || !middle.has_one_use()) return NoMatch();
  const auto [x, first] = SplitOperands(middle.producer());
  if (!IsSmallConstant(first) || !IsSmallConstant(second)) return NoMatch();
  if (!IsInteger(x.element_type())) {
    if (outer.Is("Add") || graph.level() < 2) return NoMatch();
    if (!FactorsCombine(first, second)) return Decline("the factors could overflow differently");
  }
  const Value merged = graph.Build(outer.type(), {first, second});
  if (!IsSmallConstant(merged)) return Decline("the constants broadcast to a large one");
  return graph.Replace(outer, graph.Clone(outer, {x, merged}));
}

const Registered kPass(Pass{
    .name = "simplify-algebra",
    .doc = "Applies the identities that also hold for NaN and infinity.",
    .stages = {"simplify", "combine"},
    .order = 200,
    .rules = {{{"Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor"}, DropNeutralOperand},
              {{"And", "Or", "Min", "Max"}, DropEqualOperand},
              {{"Neg", "Not", "BitwiseNot"}, CancelInverse},
              {{"Relu", "Abs", "Floor", "Ceil", "Round", "Sign"}, DropRepetition},
              {{"Add", "Sub"}, AbsorbNegation},
              {{"Add", "Mul"}, MergeConstants},
              {"Where", SimplifyWhere}},
});

}  // namespace
}  // namespace smelt::simplify
