// q = MatMul(x, wq) + bq
// k = MatMul(x, wk)        =>  q, k, v = Split(MatMul(x, [wq wk wv]) + [bq 0 bv])
// v = MatMul(x, wv) + bv
//
// The Split copies the result once more, which only a deep enough product hides. A CPU runs
// siblings side by side without it. On a GPU it saves launches, and the Split joins its readers.

#include <algorithm>
#include <cstddef>
#include <vector>

#include "plugins/simplify/constants.h"
#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

struct Sibling {
  Node product;
  Value bias;
  Value result;

  Value weight() const { return product.input(1); }
  int64_t width() const { return *weight().dim(1).constant(); }
};

bool HasOwnMatrix(Node product) {
  const Value weight = product.input(1);
  return weight.is_constant() && weight.rank() == 2 &&
         (weight.has_one_use() || IsSmallConstant(weight));
}

Sibling WithItsBias(Node product) {
  const Node sum = product.output().only_user();
  const Value bias = SplitOperands(sum).constant;
  if (sum.Is("Add") && sum.graph() == product.graph() && bias.rank() == 1 &&
      bias.dim(0) == product.input(1).dim(1)) {
    return {product, bias, sum.output()};
  }
  return {product, Value(), product.output()};
}

Value BiasOrZeros(const Sibling& sibling, Rewriter& graph) {
  if (sibling.bias) return sibling.bias;
  const ElementType type = sibling.weight().element_type();
  return graph.Constant(type, {sibling.width()},
                        std::vector<std::byte>(sibling.width() * BytesOf(type)));
}

Outcome MergeSiblings(Node product, Rewriter& graph) {
  const Value x = product.input(0);
  if (!HasOwnMatrix(product) || !IsFloat(x.element_type())) return NoMatch();
  std::vector<Sibling> siblings;
  for (const Use& use : x.uses()) {
    if (use.node.Is("MatMul") && use.index == 0 && use.graph == product.graph() &&
        HasOwnMatrix(use.node)) {
      siblings.push_back(WithItsBias(use.node));
    }
  }
  if (siblings.size() < 2) return NoMatch();
  std::ranges::sort(
      siblings, [](const Sibling& a, const Sibling& b) { return a.product.Precedes(b.product); });
  const auto biases = std::ranges::count_if(siblings, [](const Sibling& s) { return !!s.bias; });
  if (siblings.size() == 2 && biases < 2 && !graph.is_compiling())
    return Decline("there would be no fewer nodes");
  if (*product.input(1).dim(0).constant() < graph.IntOption("min-depth")) {
    return Decline("the product is too shallow to hide a Split");
  }

  Values weights;
  Values addends;
  Values results;
  std::vector<int64_t> widths;
  for (const Sibling& sibling : siblings) {
    weights.push_back(sibling.weight());
    if (biases > 0) addends.push_back(BiasOrZeros(sibling, graph));
    results.push_back(sibling.result);
    widths.push_back(sibling.width());
  }
  const Value weight = graph.Concat(weights, 1);
  if (!weight.is_constant()) return Decline("the merged weight is too large to fold");
  Value merged = graph.MatMul(x, weight);
  if (biases > 0) merged = graph.Add(merged, graph.Concat(addends, 0));
  const int64_t axis = x.has_rank() ? x.rank() - 1 : -1;
  return graph.Replace(results, graph.BuildMany("Split", {merged, graph.Ints(widths)},
                                                {{"axis", axis}}, results.size()));
}

Option MinDepth() {
  return Option::Int("min-depth", 128, "The fewest rows that the weights must have.");
}

const Registered kPass(Pass{
    .name = "merge-sibling-matmuls",
    .doc = "Merges the MatMuls that share an input, with their biases, into one and a Split.",
    .level = 2,
    .modes = {Mode::kInfer},
    .targets = {"onnx"},
    .stages = {"combine"},
    .order = 440,
    .options = {MinDepth()},
    .rules = {{"MatMul", MergeSiblings}},
});

const Registered kForBackends(Pass{
    .name = "merge-sibling-launches",
    .doc = "Merges the MatMuls that share an input, for a backend that pays for each launch.",
    .level = 2,
    .modes = {Mode::kInfer},
    .targets = {"fuses:siblings"},
    .stages = {"combine"},
    .order = 441,
    .options = {MinDepth()},
    .rules = {{"MatMul", MergeSiblings}},
});

}  // namespace
}  // namespace smelt::simplify
