// Exporters build masks by indexing with grids of positions. With b = Range(batch) down the first
// axis and k = Range(seq) along the last:
//
//   GatherND(mask, Stack(b, k))                =>  Unsqueeze(mask)
//   Gather(Flatten(mask), b * seq + k)         =>  Unsqueeze(mask)
//   k >= 0                                     =>  Expand(true, Shape(k))

#include <algorithm>
#include <optional>
#include <utility>

#include "plugins/simplify/movement/shapes.h"
#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

constexpr int kMaxDepth = 8;

// An integer tensor whose element at (i, j, ...) is offset + i * steps[0] + j * steps[1] + ...
// The step along an axis of size 1 is zero.
struct Grid {
  Shape shape;
  Dim offset;
  Shape steps;
};

std::optional<Grid> GridOf(Value value, int depth = 0);

std::optional<Grid> Broadcasted(std::optional<Grid> grid, const Shape& shape) {
  if (!grid || grid->shape.size() > shape.size()) return std::nullopt;
  grid->steps.insert(grid->steps.begin(), shape.size() - grid->shape.size(), 0);
  grid->shape.insert(grid->shape.begin(), shape.size() - grid->shape.size(), 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    // A size that might be 1 at run time might be repeated.
    if (grid->steps[axis] != 0 && grid->shape[axis] != shape[axis]) return std::nullopt;
  }
  grid->shape = shape;
  return grid;
}

// For views that only add and drop axes of size 1.
std::optional<Grid> Viewed(const std::optional<Grid>& grid, const Shape& shape) {
  if (!grid) return std::nullopt;
  Grid view = {shape, grid->offset};
  size_t axis = 0;
  for (const Dim size : shape) {
    while (axis < grid->shape.size() && grid->shape[axis] == 1) ++axis;
    if (size != 1 && (axis == grid->shape.size() || grid->shape[axis] != size)) return std::nullopt;
    view.steps.push_back(size == 1 ? Dim(0) : grid->steps[axis++]);
  }
  return view;
}

std::optional<Grid> Combined(Node node, int depth) {
  const Shape shape = node.output().shape();
  std::optional<Grid> a = Broadcasted(GridOf(node.input(0), depth), shape);
  if (!a) return std::nullopt;
  std::optional<Grid> b = Broadcasted(GridOf(node.input(1), depth), shape);
  if (!b) return std::nullopt;
  if (node.Is("Mul")) {
    const Shape flat(shape.size(), 0);
    if (b->steps != flat) std::swap(a, b);
    if (b->steps != flat) return std::nullopt;
    a->offset *= b->offset;
    for (Dim& step : a->steps) step *= b->offset;
    return a;
  }
  const Dim sign = node.Is("Add") ? 1 : -1;
  a->offset += sign * b->offset;
  for (size_t axis = 0; axis < shape.size(); ++axis) a->steps[axis] += sign * b->steps[axis];
  return a;
}

std::optional<Dim> Number(Value value) {
  const std::optional<Shape> elements = value.contents();
  return elements && elements->size() == 1 ? std::optional(elements->front()) : std::nullopt;
}

// A Range of a fixed length has been folded.
std::optional<Grid> ConstantGrid(Value value) {
  constexpr int64_t kMaxElements = 1 << 16;
  const int64_t count = value.element_count().value_or(0);
  if (count < 2 || count > kMaxElements) return std::nullopt;
  const Axes elements = *value.ints();
  const auto step = [&](int64_t i) { return static_cast<uint64_t>(elements[i]) - elements[i - 1]; };
  for (int64_t i = 2; i < count; ++i) {
    if (step(i) != step(1)) return std::nullopt;
  }
  Grid grid = {value.shape(), elements[0], value.shape()};
  Dim stride = static_cast<int64_t>(step(1));
  for (size_t axis = grid.shape.size(); axis-- > 0; stride *= grid.shape[axis]) {
    grid.steps[axis] = grid.shape[axis] == 1 ? Dim(0) : stride;
  }
  return grid;
}

std::optional<Grid> GridOf(Value value, int depth) {
  if (value.element_type() != ElementType::kI64 || !value.has_rank() || ++depth > kMaxDepth) {
    return std::nullopt;
  }
  const Shape shape = value.shape();
  if (const auto number = Number(value)) return Grid{shape, *number, Shape(shape.size(), 0)};
  if (value.is_constant()) return ConstantGrid(value);
  const Node node = value.producer();
  if (node.Is("Range")) {
    const std::optional<Dim> start = Number(node.input(0));
    const std::optional<Dim> step = Number(node.input(2));
    return start && step ? std::optional(Grid{shape, *start, {*step}}) : std::nullopt;
  }
  if (IsView(node)) return Viewed(GridOf(node.input(0), depth), shape);
  if (node.Is("Expand")) return Broadcasted(GridOf(node.input(0), depth), shape);
  return node.IsAny({"Add", "Sub", "Mul"}) ? Combined(node, depth) : std::nullopt;
}

// Whether the grid counts 0, 1, ... up to `count`, in row-major order.
bool Enumerates(const Grid& grid, Dim count) {
  Dim stride = 1;
  for (size_t axis = grid.shape.size(); axis-- > 0; stride *= grid.shape[axis]) {
    if (grid.shape[axis] != 1 && grid.steps[axis] != stride) return false;
  }
  return grid.offset == 0 && stride == count;
}

Outcome ReplaceByView(Node gather, Rewriter& graph) {
  const Value view = ViewAs(SourceOfViews(gather.input(0)), gather.output().shape(), graph);
  return view ? graph.Replace(gather, view) : Decline("no constant target gives the same shape");
}

Outcome FoldGather(Node gather, Rewriter& graph) {
  const Dim size = gather.input(0).dim(gather.attribute("axis").Int());
  const Value indices = gather.input(1);
  if (!size || !indices.has_rank() || Product(indices.shape()) != size) return NoMatch();
  const std::optional<Grid> grid = GridOf(indices);
  return grid && Enumerates(*grid, size) ? ReplaceByView(gather, graph) : NoMatch();
}

Outcome FoldGatherNd(Node gather, Rewriter& graph) {
  const Value data = gather.input(0);
  const Node stack = gather.input(1).producer();
  const int64_t rank = stack.output().rank();
  if (!stack.Is("Concat") || gather.attribute("batch_dims").Int() != 0 || !data.has_rank() ||
      Normalized(stack.attribute("axis").Int(), rank) != rank - 1 ||
      stack.output().dim(-1) != static_cast<int64_t>(stack.input_count())) {
    return NoMatch();
  }
  Grid flat = {stack.input(0).shape(), 0, Shape(rank, 0)};
  Dim count = 1;
  for (size_t i = 0; i < stack.input_count(); ++i) {
    const std::optional<Grid> grid = GridOf(stack.input(i));
    // Each coordinate starts at zero and rises, so none counts from the end.
    if (!grid || grid->shape != flat.shape || grid->offset != 0) return NoMatch();
    const Dim size = data.dim(static_cast<int64_t>(i));
    count *= size;
    for (int64_t axis = 0; axis < rank; ++axis) {
      if (!Surely(LessEqual(0, grid->steps[axis]))) return NoMatch();
      flat.steps[axis] = flat.steps[axis] * size + grid->steps[axis];
    }
  }
  return Enumerates(flat, count) ? ReplaceByView(gather, graph) : NoMatch();
}

// The least and the greatest element, if there is any.
std::optional<std::pair<Dim, Dim>> BoundsOf(Value value) {
  const std::optional<Grid> grid = GridOf(value);
  if (!grid) return std::nullopt;
  std::pair bounds(grid->offset, grid->offset);
  for (size_t axis = 0; axis < grid->shape.size(); ++axis) {
    const bool rises = Surely(LessEqual(0, grid->steps[axis]));
    if (!rises && !Surely(LessEqual(grid->steps[axis], 0))) return std::nullopt;
    (rises ? bounds.second : bounds.first) += grid->steps[axis] * (grid->shape[axis] - 1);
  }
  return bounds;
}

Outcome DecideComparison(Node comparison, Rewriter& graph) {
  const size_t lesser = comparison.type().starts_with("Less") ? 0 : 1;
  const auto low = BoundsOf(comparison.input(lesser));
  const auto high = low ? BoundsOf(comparison.input(1 - lesser)) : std::nullopt;
  if (!high || !comparison.output().has_rank()) return NoMatch();
  const bool is_strict = !comparison.type().ends_with("OrEqual");
  // a < b is the opposite of b <= a.
  const Answer always =
      is_strict ? LessEqual(high->first, low->second) : LessEqual(low->second, high->first);
  const Answer ever =
      is_strict ? LessEqual(high->second, low->first) : LessEqual(low->first, high->second);
  const Answer yes = is_strict ? Answer::kNo : Answer::kYes;
  if (always != yes && (ever == yes || ever == Answer::kUnknown)) return NoMatch();
  const Value answer = graph.Scalar(ElementType::kBool, always == yes ? 1 : 0);
  return graph.Replace(comparison,
                       graph.Build("Expand", {answer, graph.Dims(comparison.output().shape())}));
}

const Registered kPass(Pass{
    .name = "fold-index-grids",
    .doc = "Removes indexing by grids of positions, and comparisons that those decide.",
    .stages = {"simplify", "combine"},
    .order = 120,
    .rules = {{"Gather", FoldGather},
              {"GatherND", FoldGatherNd},
              {{"Less", "LessOrEqual", "Greater", "GreaterOrEqual"}, DecideComparison}},
});

}  // namespace
}  // namespace smelt::simplify
