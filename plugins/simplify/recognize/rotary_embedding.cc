// x1, x2 = the halves of x's last axis
// x * cos + Concat(-x2, x1) * sin  =>  RotaryEmbedding(x, half of cos, half of sin)
//
// The operator turns both halves by the same angles, so each table must provably repeat itself, as
// Cos(Concat(a, a)) does. The tables' halves are the same nodes for every layer, and merge.

#include <algorithm>
#include <optional>

#include "smelt/plugin/pass.h"
#include "smelt/plugin/pattern.h"

namespace smelt::simplify {
namespace {

bool IsLastAxis(std::optional<int64_t> axis, Value of) {
  return axis == -1 || axis == of.rank() - 1;
}

// Whether `part` is half `index` of the last axis of `x`.
bool IsHalf(Value part, Value x, int64_t half, int64_t index) {
  const Node node = part.producer();
  if (node.input(0) != x || part.dim(-1) != half) return false;
  if (node.Is("Split")) {
    return node.output_count() == 2 && node.output(index) == part &&
           IsLastAxis(node.attribute("axis").Int(0), x);
  }
  const std::optional<int64_t> start = node.input(1).int_scalar();
  return node.Is("Slice") && IsLastAxis(node.input(3).int_scalar(), x) &&
         (start == index * half || start == (index - 2) * half) &&
         (!node.input(4) || node.input(4).int_scalar() == 1);
}

bool RowsRepeat(const std::vector<double>& elements, int64_t half) {
  for (auto row = elements.begin(); row != elements.end(); row += 2 * half) {
    if (!std::equal(row, row + half, row + half)) return false;
  }
  return true;
}

// The value whose rows this one's are taken from, or computed from element by element.
Value SourceOfRows(Value table) {
  const Node node = table.producer();
  if (node.IsAny({"Cos", "Sin", "Cast", "Unsqueeze", "Squeeze", "Reshape", "Expand"})) {
    return node.input(0);
  }
  if (node.Is("Mul") && node.input(1).scalar()) return node.input(0);
  if (node.Is("Gather") && node.input(0).rank() == 2 && node.attribute("axis").Int(0) == 0) {
    return node.input(0);
  }
  return {};
}

// Whether the two halves of the last axis are equal.
bool Repeats(Value table, int64_t half) {
  for (; table.dim(-1) == 2 * half; table = SourceOfRows(table)) {
    if (const auto elements = table.floats()) return RowsRepeat(*elements, half);
    const Node node = table.producer();
    if (node.Is("Concat")) {
      return node.input_count() == 2 && node.input(0) == node.input(1) &&
             IsLastAxis(node.attribute("axis").Int(), table);
    }
  }
  return false;
}

// Whether the table is [batch or 1, 1, positions, size], with leading ones optional.
bool IsSharedByHeads(Value table, Value x) {
  const Dim batch = table.dim(-4);
  const Dim heads = table.dim(-3);
  return table.rank() <= 4 && table.dim(-2) == x.dim(2) && (!heads || heads == 1) &&
         (!batch || batch == 1 || batch == x.dim(0));
}

// [batch, positions, half]
Value HalfTable(Value table, Value x, int64_t half, Rewriter& graph) {
  Value cache = graph.Slice(table, -1, 0, half);
  if (cache.rank() == 4) cache = graph.Squeeze(cache, {1});
  if (cache.rank() == 3 && cache.dim(0) == x.dim(0)) return cache;
  return graph.Build("Expand", {cache, graph.Dims({x.dim(0), 1, 1})});
}

Outcome RecognizeRotation(Node sum, Rewriter& graph) {
  Capture x, cos, sin, first, second, turned;
  const Pattern rotated = Op("Concat", {Op("Neg", {second}), first}).As(turned);
  const Pattern is_halved = Pattern(x).If([](Value value) {
    return std::ranges::any_of(value.uses(),
                               [](Use use) { return use.node.IsAny({"Slice", "Split"}); });
  });
  SMELT_TRY(Match(sum, Op("Add", {Op("Mul", {rotated, sin}), Op("Mul", {is_halved, cos})})));

  const int64_t half = first->dim(-1).constant().value_or(0);
  if (x->rank() != 4 || half == 0 || x->dim(3) != 2 * half || !IsHalf(*first, *x, half, 0) ||
      !IsHalf(*second, *x, half, 1) || !IsLastAxis(turned.node().attribute("axis").Int(), *x)) {
    return NoMatch();
  }
  if (x->element_type() != ElementType::kF32 && x->element_type() != ElementType::kF16) {
    return NoMatch();
  }
  for (Value table : {*cos, *sin}) {
    if (!IsSharedByHeads(table, *x)) return Decline("a table is not one row for each position");
    if (!Repeats(table, half)) return Decline("the halves of a table may differ");
  }
  return graph.Replace(sum, graph.Build("RotaryEmbedding", {*x, HalfTable(*cos, *x, half, graph),
                                                            HalfTable(*sin, *x, half, graph)}));
}

const Registered kPass(Pass{
    .name = "recognize-rotary-embedding",
    .doc = "Turns rotary position embeddings into the operator RotaryEmbedding (opset 23).",
    .level = 2,
    .targets = {"onnx"},
    .stages = {"simplify"},
    .order = 331,
    .rules = {{"Add", RecognizeRotation}},
});

}  // namespace
}  // namespace smelt::simplify
