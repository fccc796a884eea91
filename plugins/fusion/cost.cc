#include "plugins/fusion/cost.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "plugins/fusion/role.h"

namespace smelt::fusion {
namespace {

// Costs are rough cycles for a vector of eight elements. Only their ratios matter.
constexpr double kSimple = 0.5;
constexpr double kDivision = 4;
constexpr double kPolynomial = 10;
constexpr double kLaneByLane = 24;
constexpr double kLibraryCall = 200;
constexpr double kStreamedByte = 0.5;  // Of each element, from beyond the first-level cache.
constexpr double kStoreOverLoad = 1.5;
constexpr double kMostStreams = 4;  // Further reads, as by overlapping windows, hit the cache.
constexpr double kLaunch = 2000;    // With the weight of one element.

double LoadOf(Value value) {
  return kStreamedByte * static_cast<double>(BytesOf(value.element_type()));
}

double ArithmeticOf(Node node) {
  if (RoleOf(node) == Role::kView) return 0;
  if (node.Is("Concat")) return kSimple * static_cast<double>(node.input_count());
  if (node.Is("Gather")) {
    // Vectors run along the last axis, or along the channels of an image.
    const int64_t rank = node.input(0).rank();
    const int64_t axis = (node.attribute("axis").Int(0) + rank) % rank;
    return axis == rank - 1 || (axis == 1 && rank > 3) ? kLaneByLane : kSimple;
  }
  if (node.Is("Pow")) {
    const double exponent = node.input(1).scalar().value_or(0);
    if (exponent == 2 || exponent == 3) return (exponent - 1) * kSimple;
    if (exponent == -1 || std::abs(exponent) == 0.5) return 2 * kDivision;
  }
  if (node.IsAny({"GatherElements", "GatherND"})) return kLaneByLane;
  if (node.IsAny({"Add",        "Sub",        "Mul",       "Neg",      "Abs",
                  "Min",        "Max",        "Relu",      "Clip",     "Floor",
                  "Ceil",       "Round",      "Cast",      "BitCast",  "Where",
                  "Equal",      "Less",       "Greater",   "Not",      "LessOrEqual",
                  "And",        "Or",         "Xor",       "Pad",      "GreaterOrEqual",
                  "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitShift", "BitwiseXor"})) {
    return kSimple;
  }
  const ElementType type = node.output().element_type();
  if (node.IsAny({"Div", "Mod", "Sqrt", "Reciprocal"})) {
    return IsFloat(type) ? kDivision : kLaneByLane;
  }
  const bool is_inline = node.IsAny({"Exp", "Log", "Tanh", "Erf", "Sigmoid", "Gelu"});
  return is_inline && type != ElementType::kF64 ? kPolynomial : kLibraryCall;
}

}  // namespace

CostModel::Recipe CostModel::OfOperand(Value operand, Node user) const {
  const bool is_broadcast = RoleOf(user) == Role::kElementwise || user.Is("Expand");
  if (is_broadcast && ElementsOf(operand) < ElementsOf(user.output())) return {};  // It is cached.
  const auto recipe = recipes_.find(operand);
  const std::vector<Use> uses = operand.uses();
  const bool shares_kernel =
      recipe != recipes_.end() &&
      std::ranges::all_of(uses, [&](const Use& use) { return use.node == user; });
  return shares_kernel ? recipe->second : Recipe{.loads = LoadOf(operand)};
}

void CostModel::Note(Node node) {
  // The other inputs of a movement operator are sizes or indices.
  const bool reads_all = RoleOf(node) == Role::kElementwise || node.Is("Concat");
  std::set<Value> operands;
  for (Value input : node.inputs()) {
    if (input && (reads_all || input == node.input(0))) operands.insert(input);
  }
  Recipe recipe{.arithmetic = ArithmeticOf(node)};
  for (Value operand : operands) {
    const Recipe share = OfOperand(operand, node);
    recipe.arithmetic += share.arithmetic;
    recipe.loads += share.loads;
  }
  recipes_[node.output()] = recipe;
}

bool CostModel::FavorsFusing(Node node, const std::vector<std::vector<Site>>& regions) const {
  const Value value = node.output();
  double computed = 0;
  double read = 0;  // A second pass over a row finds it in the cache.
  for (const std::vector<Site>& sites : regions) {
    std::set<int> views;
    std::set<std::pair<int, int64_t>> passes;
    for (const Site& site : sites) {
      if (passes.emplace(site.view, site.pass).second) computed += site.elements;
      if (views.insert(site.view).second)
        read += std::min(site.elements, kMostStreams * ElementsOf(value));
    }
  }
  const auto [arithmetic, loads] = recipes_.at(value);
  const double kernel = ElementsOf(value) * (arithmetic + loads + kStoreOverLoad * LoadOf(value));
  return computed * arithmetic + read * loads <= kLaunch + kernel + read * LoadOf(value);
}

}  // namespace smelt::fusion
