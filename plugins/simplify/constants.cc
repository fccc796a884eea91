#include "plugins/simplify/constants.h"

#include <unordered_set>

#include "smelt/plugin/visitor.h"

namespace smelt::simplify {

bool IsSmallConstant(Value value) {
  return value.is_constant() && value.byte_size().value_or(INT64_MAX) <= kSmallBytes;
}

std::vector<Value> ConstantsIn(Graph graph) {
  std::vector<Value> constants;
  std::unordered_set<Value> seen;
  Visit(graph, Otherwise([&](Node node) {
          for (const Value input : node.inputs()) {
            if (input.is_constant() && seen.insert(input).second) constants.push_back(input);
          }
        }));
  return constants;
}

std::optional<double> UniformValue(Value value) {
  if (!IsSmallConstant(value)) return std::nullopt;
  const std::optional<std::vector<double>> elements = value.floats();
  if (!elements || elements->empty()) return std::nullopt;
  for (const double element : *elements) {
    if (element != elements->front()) return std::nullopt;
  }
  return elements->front();
}

ConstantOperand SplitOperands(Node node) {
  const Value first = node.input(0);
  const Value second = node.input(1);
  if (node.input_count() != 2 || first.is_constant() == second.is_constant()) return {};
  if (second.is_constant()) return {first, second};
  return IsCommutative(node) ? ConstantOperand{second, first} : ConstantOperand{};
}

bool IsCommutative(Node node) {
  return node.IsAny(
      {"Add", "Mul", "And", "Or", "Xor", "Equal", "BitwiseAnd", "BitwiseOr", "BitwiseXor"});
}

}  // namespace smelt::simplify
