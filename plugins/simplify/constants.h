// Questions that several passes ask about constants.
#ifndef PLUGINS_SIMPLIFY_CONSTANTS_H_
#define PLUGINS_SIMPLIFY_CONSTANTS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "smelt/plugin/graph.h"

namespace smelt::simplify {

// Up to this size a constant is cheap to read, to compare and to store once more.
inline constexpr int64_t kSmallBytes = 4096;

bool IsSmallConstant(Value value);

// The constants that the nodes of the graph and of its bodies read, each once, in order of use.
std::vector<Value> ConstantsIn(Graph graph);

// The number that every element of a small constant equals.
std::optional<double> UniformValue(Value value);

// The operands of a binary node of which exactly one is constant. Both are null otherwise, and
// also if the constant comes first and the operator is not commutative.
struct ConstantOperand {
  Value other;
  Value constant;
};
ConstantOperand SplitOperands(Node node);

bool IsCommutative(Node node);

}  // namespace smelt::simplify

#endif  // PLUGINS_SIMPLIFY_CONSTANTS_H_
