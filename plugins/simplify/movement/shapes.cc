#include "plugins/simplify/movement/shapes.h"

#include <algorithm>
#include <numeric>
#include <string_view>

#include "plugins/simplify/constants.h"

namespace smelt::simplify {
namespace {

constexpr int kMaxViewChain = 16;

// The axes of `longer` that `shorter` lacks, if they all have size 1.
std::optional<Axes> ExtraUnitAxes(const Shape& shorter, const Shape& longer) {
  Axes extra;
  size_t matched = 0;
  for (int64_t axis = 0; axis < std::ssize(longer); ++axis) {
    if (matched < shorter.size() && shorter[matched] == longer[axis]) {
      ++matched;
    } else if (longer[axis] == 1) {
      extra.push_back(axis);
    } else {
      return std::nullopt;
    }
  }
  return matched == shorter.size() ? std::optional(extra) : std::nullopt;
}

std::optional<Axes> ConstantTarget(const Shape& from, const Shape& to, const Shape& nonzero) {
  Axes target;
  bool may_divide_by_zero = false;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const Dim size = to[axis];
    if (size.constant() > 0) {
      target.push_back(*size.constant());
    } else if (axis < from.size() && from[axis] == size) {
      target.push_back(0);
      may_divide_by_zero |= size.range().lowest <= 0 && std::ranges::count(nonzero, size) == 0;
    } else {
      target.push_back(-1);
    }
  }
  if (std::ranges::count(target, -1) > (may_divide_by_zero ? 0 : 1)) return std::nullopt;
  return target;
}

}  // namespace

Axes PermOf(Node transpose) {
  if (const Attribute perm = transpose.attribute("perm")) return perm.Ints();
  Axes reversed(std::max<int64_t>(transpose.input(0).rank(), 0));
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return reversed;
}

Axes Compose(const Axes& first, const Axes& second) { return Permuted(first, second); }

Axes Inverse(const Axes& perm) {
  Axes inverse(perm.size());
  for (int64_t i = 0; i < std::ssize(perm); ++i) inverse[perm[i]] = i;
  return inverse;
}

Value TransposeUnlessSorted(Value x, const Axes& perm, Builder& graph) {
  return std::ranges::is_sorted(perm) ? x : graph.Transpose(x, perm);
}

bool IsElementwise(Node node) {
  // clang-format off
  static constexpr std::string_view kSorted[] = {
      "Abs", "Acos", "Acosh", "Add", "And", "Asin", "Asinh", "Atan", "Atanh", "BitShift",
      "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "Cast", "Ceil", "Celu", "Clip", "Cos",
      "Cosh", "Div", "Elu", "Equal", "Erf", "Exp", "Floor", "Gelu", "Greater", "GreaterOrEqual",
      "HardSigmoid", "HardSwish", "IsInf", "IsNaN", "LeakyRelu", "Less", "LessOrEqual", "Log",
      "Max", "Mean", "Min", "Mish", "Mod", "Mul", "Neg", "Not", "Or", "Pow", "Reciprocal", "Relu",
      "Round", "Selu", "Sigmoid", "Sign", "Sin", "Sinh", "Softplus", "Softsign", "Sqrt", "Sub",
      "Sum", "Swish", "Tan", "Tanh", "ThresholdedRelu", "Where", "Xor"};
  // clang-format on
  static_assert(std::ranges::is_sorted(kSorted));
  return node.domain().empty() && std::ranges::binary_search(kSorted, node.type());
}

bool IsView(Node node) {
  if (node.IsAny({"Reshape", "Flatten", "Squeeze", "Unsqueeze"})) return true;
  if (!node.Is("Transpose") || !node.output().has_rank()) return false;
  const Shape shape = node.input(0).shape();
  Axes moved = PermOf(node);
  if (moved.size() != shape.size()) return false;
  std::erase_if(moved, [&](int64_t axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(moved);
}

Value SourceOfViews(Value value) {
  for (int i = 0; i < kMaxViewChain && IsView(value.producer()); ++i) {
    value = value.producer().input(0);
  }
  return value;
}

Shape DivisorsOf(Node reshape) {
  if (!reshape.Is("Reshape")) return {};
  const Shape target = reshape.input(1).contents().value_or(Shape());
  Shape sizes = reshape.output().shape();
  const size_t open = std::ranges::find(target, Dim(-1)) - target.begin();
  if (open == target.size() || sizes.size() != target.size()) return {};
  sizes.erase(sizes.begin() + open);
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (const Dim size = sizes[i]; size.kind() == Dim::Kind::kMul) {
      sizes.insert(sizes.end(), {size.lhs(), size.rhs()});
    }
  }
  return sizes;
}

Value ViewAs(Value x, const Shape& to, Builder& graph, const Shape& nonzero) {
  const Shape from = x.shape();
  if (x.has_rank()) {
    if (from == to) return x;
    if (const auto added = ExtraUnitAxes(from, to)) return graph.Unsqueeze(x, *added);
    if (const auto dropped = ExtraUnitAxes(to, from)) return graph.Squeeze(x, *dropped);
  }
  if (const auto target = ConstantTarget(from, to, nonzero)) return graph.Reshape(x, *target);
  for (int64_t axis = 0; to.size() == 2 && axis <= x.rank(); ++axis) {
    const auto split = from.begin() + axis;
    if (to == Shape{Product({from.begin(), split}), Product({split, from.end()})}) {
      return graph.Build("Flatten", {x}, {{"axis", axis}});
    }
  }
  return {};
}

Value FillOf(Value value, Builder& graph) {
  if (const Node producer = value.producer(); producer.Is("ConstantOfShape")) {
    return graph.Clone(producer, {graph.Ints({})});
  }
  if (value.producer().Is("Expand")) value = value.producer().input(0);
  if (!UniformValue(value) || BitsOf(value.element_type()) < 8) return {};
  // Zeros of both signs, and large integers that round alike, are not one value.
  const std::span<const std::byte> bytes = value.bytes();
  const size_t width = BytesOf(value.element_type());
  if (!std::ranges::equal(bytes.subspan(width), bytes.first(bytes.size() - width))) return {};
  return graph.Constant(value.element_type(), {}, bytes.first(width));
}

std::optional<SliceRanges> RangesOf(Node slice) {
  if (!slice.Is("Slice") || !slice.input(0).has_rank()) return std::nullopt;
  const std::optional<Axes> starts = slice.input(1).ints();
  if (!starts) return std::nullopt;
  Axes leading(starts->size());
  std::iota(leading.begin(), leading.end(), 0);
  const std::optional<Axes> ends = slice.input(2).ints();
  std::optional<Axes> axes = slice.input(3) ? slice.input(3).ints() : leading;
  const std::optional<Axes> steps =
      slice.input(4) ? slice.input(4).ints() : Axes(leading.size(), 1);
  if (!ends || !axes || !steps || !slice.output().has_rank()) return std::nullopt;
  for (int64_t& axis : *axes) axis = Normalized(axis, slice.input(0).rank());
  return SliceRanges{*starts, *ends, *axes, *steps};
}

std::optional<Dim> StartOf(Node slice, const std::optional<SliceRanges>& ranges) {
  if (!ranges || ranges->steps != Axes{1}) return std::nullopt;
  const int64_t start = ranges->starts[0];
  return start < 0 ? Max(slice.input(0).dim(ranges->axes[0]) + start, 0) : Dim(start);
}

Value BuildSlice(Value x, const SliceRanges& ranges, Builder& graph) {
  return graph.Build("Slice", {x, graph.Ints(ranges.starts), graph.Ints(ranges.ends),
                               graph.Ints(ranges.axes), graph.Ints(ranges.steps)});
}

}  // namespace smelt::simplify
