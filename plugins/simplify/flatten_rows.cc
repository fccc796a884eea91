// Runs a connected group of operators that work row by row on matrices, if that leaves fewer nodes.
// On a matrix, a product and its bias are one Gemm, and the Reshapes that a transformer has around
// its attention can do the flattening for nothing:
//
//   [batch, 197, 768]:  Reshape - MatMul - Add - Add - LayerNormalization - MatMul - Add - Reshape
//   [batch * 197, 768]: Reshape - Gemm - Add - LayerNormalization - Gemm - Reshape
//
// At most one leading size may be symbolic, so that a constant target brings the axes back.

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "plugins/simplify/movement/shapes.h"
#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

Shape Leading(Value value) {
  Shape shape = value.shape();
  if (!shape.empty()) shape.pop_back();
  return shape;
}

// Whether a -1 beside the constant sizes can stand for the rest.
bool HasOneOpenSize(const Shape& shape) {
  return std::ranges::count_if(shape, [](Dim size) { return !(size.constant() > 0); }) <= 1;
}

bool HasRows(Value value) {
  return value.rank() > 2 && value.dim(-1).constant() > 0 && HasOneOpenSize(value.shape());
}

// The inputs that have the result's rows. Empty unless the node works on each row alone.
Values RowInputs(Node node) {
  if (node.output_count() != 1 || !HasRows(node.output())) return {};
  Values inputs = node.inputs();
  if (node.Is("MatMul")) return inputs[1].rank() == 2 ? Values{inputs[0]} : Values{};
  const int64_t rank = node.output().rank();
  const bool is_along_rows = node.IsAny({"LayerNormalization", "RMSNormalization"}) &&
                             Normalized(node.attribute("axis").Int(-1), rank) == rank - 1;
  if (!is_along_rows && !IsElementwise(node)) return {};
  std::erase_if(inputs,
                [](Value input) { return !input || input.rank() == 0 || input.rank() == 1; });
  const auto fits = [&](Value input) {
    return HasRows(input) && Leading(input) == Leading(node.output());
  };
  return std::ranges::all_of(inputs, fits) ? inputs : Values{};
}

// The vector that `sum` adds to a product which nothing else reads, or null.
Value BiasOf(Node sum) {
  for (const size_t side : {0, 1}) {
    const Value product = sum.input(side);
    if (sum.Is("Add") && product.producer().Is("MatMul") &&
        product.producer().input(1).rank() == 2 && product.has_one_use() &&
        IsFloat(product.element_type()) && SameShape(product, sum.output()) &&
        sum.input(1 - side).rank() == 1) {
      return sum.input(1 - side);
    }
  }
  return {};
}

// One that can start from the matrix instead.
bool IsRestatable(Node view) {
  return view.Is("Reshape") && view.output().has_rank() && HasOneOpenSize(view.output().shape());
}

class Flattening {
 public:
  explicit Flattening(Node seed) {
    Add(seed, seed.graph());
    for (size_t i = 0; i < group_.size(); ++i) {
      for (const Value input : RowInputs(group_[i])) Add(input.producer(), seed.graph());
      for (const Use& use : group_[i].output().uses()) {
        if (std::ranges::count(RowInputs(use.node), group_[i].output()) > 0)
          Add(use.node, seed.graph());
      }
    }
    std::ranges::sort(group_, [](Node a, Node b) { return a.Precedes(b); });
  }

  const std::vector<Node>& group() const { return group_; }

  // Node by node, as paths leave the group and come back. Each result gets its axes again, and that
  // Reshape goes once its last reader has the matrix.
  Outcome Run(Rewriter& graph) {
    if (std::ranges::any_of(group_, TouchesQuantized))
      return Decline("runtimes fuse a quantized node as it is");
    if (ChangeInNodes() >= 0) return NoMatch();
    for (const Node node : group_) {
      if (node.Is("MatMul") && IsBiased(node)) continue;
      const Value flat = Flat(node, graph);
      const Value rows = ViewAs(flat, node.output().shape(), graph);
      SMELT_TRY(graph.Replace(node, rows));
      matrices_[rows] = flat;
      for (const Use& use : rows.uses()) {
        if (use.index != 0 || !IsRestatable(use.node)) continue;
        SMELT_TRY(graph.Replace(use.node, ViewAs(flat, use.node.output().shape(), graph)));
      }
    }
    return Ok();
  }

 private:
  void Add(Node node, Graph graph) {
    if (node.graph() == graph && !members_.contains(node) && !RowInputs(node).empty()) {
      members_.insert(node);
      group_.push_back(node);
    }
  }

  bool IsBiased(Node product) const {
    const Node sum = product.output().only_user();
    return members_.contains(sum) && BiasOf(sum);
  }

  static bool TouchesQuantized(Node node) {
    return std::ranges::any_of(node.inputs(),
                               [](Value v) { return v.producer().Is("DequantizeLinear"); }) ||
           std::ranges::any_of(node.output().uses(),
                               [](const Use& use) { return use.node.Is("QuantizeLinear"); });
  }

  bool HasOtherReader(Value value, bool counts_reshapes) const {
    return std::ranges::any_of(value.uses(), [&](const Use& use) {
      return !members_.contains(use.node) && (counts_reshapes || !IsRestatable(use.node));
    });
  }

  int ChangeInNodes() const {
    int change = 0;
    std::unordered_set<Value> entries;
    for (const Node node : group_) {
      if (node.Is("MatMul") && IsBiased(node)) --change;
      if (HasOtherReader(node.output(), /*counts_reshapes=*/false)) ++change;
      for (const Value input : RowInputs(node)) {
        if (members_.contains(input.producer()) || !entries.insert(input).second) continue;
        if (!input.producer().Is("Reshape") || HasOtherReader(input, /*counts_reshapes=*/true))
          ++change;
      }
    }
    return change;
  }

  Value Matrix(Value value, Rewriter& graph) {
    if (const auto known = matrices_.find(value); known != matrices_.end()) return known->second;
    const Value source = value.producer().Is("Reshape") ? value.producer().input(0) : value;
    return matrices_[value] = ViewAs(source, {Product(Leading(value)), value.dim(-1)}, graph);
  }

  Value Flat(Node node, Rewriter& graph) {
    Values inputs = node.inputs();
    if (const Value bias = BiasOf(node)) {
      const Node product = inputs[inputs[0] == bias ? 1 : 0].producer();
      if (members_.contains(product)) {
        return graph.Build("Gemm", {Matrix(product.input(0), graph), product.input(1), bias});
      }
    }
    for (const Value rows : RowInputs(node))
      std::ranges::replace(inputs, rows, Matrix(rows, graph));
    return node.attribute("axis") ? graph.Clone(node, inputs, {{"axis", -1}})
                                  : graph.Clone(node, inputs);
  }

  std::vector<Node> group_;
  std::unordered_set<Node> members_;
  std::unordered_map<Value, Value> matrices_;
};

Outcome FlattenRows(Graph graph, Rewriter& rewriter) {
  std::unordered_set<Node> seen;
  for (const Node node : graph.nodes()) {
    if (seen.contains(node) || !node.is_live() || !node.Is("MatMul")) continue;
    Flattening flattening(node);
    seen.insert(flattening.group().begin(), flattening.group().end());
    rewriter.Tally(flattening.Run(rewriter));
    rewriter.Discard();
  }
  return Ok();
}

const Registered kPass(Pass{
    .name = "flatten-rows",
    .doc = "Flattens the leading axes around products with biases, so that each is one Gemm.",
    .level = 2,
    .targets = {"onnx"},
    .stages = {"finish"},
    .order = 50,
    .run = FlattenRows,
});

}  // namespace
}  // namespace smelt::simplify
