#include "plugins/simplify/recognize/statistics.h"

#include <algorithm>
#include <optional>
#include <span>

namespace smelt::simplify {
namespace {

// No real model normalizes more at once with a scale for each element.
constexpr int64_t kMaxScaleElements = 1 << 16;

bool IsScalar(Value value) { return value.scalar().has_value(); }

// None unless all the sizes from `axis` on are constant.
std::optional<std::vector<int64_t>> SizesFrom(Value x, int64_t axis) {
  if (axis >= 0) axis -= x.rank();
  std::vector<int64_t> sizes;
  for (; axis < 0; ++axis) {
    const std::optional<int64_t> size = x.dim(axis).constant();
    if (!size) return std::nullopt;
    sizes.push_back(*size);
  }
  return sizes;
}

bool IsAllOnes(Value value) {
  const std::optional<std::vector<double>> elements = value.floats();
  return elements && std::ranges::all_of(*elements, [](double one) { return one == 1; });
}

}  // namespace

Pattern Statistic(std::string_view op, const Pattern& x) {
  return Op(op, {x, AnyConstant()}).If([](Value value) {
    const Node node = value.producer();
    return node.attribute("keepdims").Int(1) == 1 && !ReducedAxes(node).empty();
  });
}

std::vector<int64_t> ReducedAxes(Node reduction) {
  const int64_t rank = reduction.input(0).rank();
  if (rank < 0 || reduction.input(1).rank() != 1) return {};
  std::vector<int64_t> axes = reduction.input(1).ints().value_or(std::vector<int64_t>());
  for (int64_t& axis : axes) axis -= axis >= 0 ? rank : 0;
  std::ranges::sort(axes);
  return axes;
}

bool RootMeanSquare::MayEndAt(Node root) {
  return std::ranges::any_of(root.inputs(), [](Value operand) {
    return operand.producer().IsAny({"Sqrt", "Pow", "Reciprocal", "Div"});
  });
}

Pattern RootMeanSquare::Normalizing(const Pattern& x) {
  const Pattern square = OneOf({Op("Pow", {x, Number(2)}), Op("Mul", {x, x})});
  const Pattern guarded =
      Op("Add", {Statistic("ReduceMean", square).As(mean_square), Pattern(epsilon).If(IsScalar)});
  const Pattern root = OneOf({Op("Sqrt", {guarded}), Op("Pow", {guarded, Number(0.5)})});
  const Pattern inverse = OneOf(
      {Op("Reciprocal", {root}), Op("Div", {Number(1), root}), Op("Pow", {guarded, Number(-0.5)})});
  return OneOf({Op("Div", {x, root}), Op("Mul", {x, inverse})});
}

Outcome ReplaceByNormalization(Node root, std::string_view op, Value x, const RootMeanSquare& parts,
                               Rewriter& graph) {
  const std::vector<int64_t> axes = ReducedAxes(parts.mean_square.node());
  const int64_t first = -std::ssize(axes);
  if (axes[0] != first) return Decline("the statistics are not over the last axes");
  // The operators compute their statistics in f32.
  if (!IsFloat(x.element_type()) || x.element_type() == ElementType::kF64) {
    return Decline("the operator would compute in another precision");
  }
  const std::optional<std::vector<int64_t>> sizes = SizesFrom(x, first);
  const std::optional<int64_t> count =
      sizes ? Product(Shape(sizes->begin(), sizes->end())).constant() : std::nullopt;
  if (!count || *count == 0 || *count > kMaxScaleElements) {
    return Decline("the normalized axes have no small fixed size");
  }
  const std::vector<float> ones(*count, 1);
  const Value scale = graph.Cast(
      graph.Constant(ElementType::kF32, *sizes, std::as_bytes(std::span(ones))), x.element_type());
  return graph.Replace(
      root, graph.Build(op, {x, scale}, {{"axis", first}, {"epsilon", *parts.epsilon->scalar()}}));
}

Value AsParameterOf(Node normalization, Value operand, Rewriter& graph) {
  const Value x = normalization.input(0);
  const auto wanted = SizesFrom(x, normalization.attribute("axis").Int(-1));
  std::optional<std::vector<int64_t>> sizes = operand.static_shape();
  if (!wanted || !sizes || !x.has_rank() || operand.rank() > x.rank()) return {};
  if (sizes == wanted) return operand;
  while (sizes->size() > wanted->size() && sizes->front() == 1) sizes->erase(sizes->begin());
  return sizes == wanted && operand.is_constant() ? graph.Reshape(operand, *wanted) : Value();
}

Outcome AbsorbScale(Node product, std::string_view op, Rewriter& graph) {
  Capture normalized;
  Capture factor;
  const Pattern unscaled = Op(op, {Pattern(), Pattern().If(IsAllOnes)});
  SMELT_TRY(Match(product, Op("Mul", {unscaled.As(normalized), factor})));
  const Node node = normalized.node();
  const Value scale = AsParameterOf(node, *factor, graph);
  if (!scale || scale.element_type() != node.input(1).element_type()) return NoMatch();
  return graph.Replace(product, graph.Clone(node, {node.input(0), scale}));
}

}  // namespace smelt::simplify
