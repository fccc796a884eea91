// Reshape(Gemm(Reshape(x, [-1, k]), w, b), [batch, seq, n])  =>  MatMul(x, w) + b
//
// This also frees the nodes that compute the second shape.

#include <algorithm>
#include <vector>

#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

Outcome UnflattenGemm(Node unflatten, Rewriter& graph) {
  const Node gemm = unflatten.input(0).producer();
  const Node flatten = gemm.input(0).producer();
  if (!gemm.Is("Gemm") || !flatten.IsAny({"Reshape", "Flatten"})) return NoMatch();
  Value x = flatten.input(0);
  Value weight = gemm.input(1);
  const Value bias = gemm.input(2);
  const Shape shape = unflatten.output().shape();
  const int64_t leading = std::ssize(shape) - 1;
  const int64_t depth = gemm.input(0).dim(1).constant().value_or(0);
  if (leading < 2 || x.rank() <= leading || depth == 0 || shape.back() != gemm.output().dim(1) ||
      !std::equal(shape.begin(), shape.end() - 1, x.shape().begin())) {
    return NoMatch();
  }
  if (gemm.attribute("transA").Int() != 0 || gemm.attribute("alpha").Float(1) != 1 ||
      gemm.attribute("beta").Float(1) != 1 || (bias && bias.rank() != 1)) {
    return Decline("the Gemm is more than a product and a bias");
  }
  if (!gemm.output().has_one_use()) return Decline("the flat result has another reader");
  if (weight.producer().Is("DequantizeLinear")) return Decline("the Gemm is quantized");
  if (gemm.attribute("transB").Int() != 0) {
    if (!weight.is_constant() || !weight.has_one_use()) {
      return Decline("the weight would need a Transpose");
    }
    weight = graph.Transpose(weight, {1, 0});
  }

  if (x.rank() != leading + 1 || x.dim(-1) != depth) {
    std::vector<int64_t> rows(leading, 0);
    rows.push_back(depth);
    x = graph.Reshape(x, rows);
  }
  const Value product = graph.MatMul(x, weight);
  return graph.Replace(unflatten, bias ? graph.Add(product, bias) : product);
}

const Registered kPass(Pass{
    .name = "unflatten-gemm",
    .doc = "Turns a Gemm between two Reshapes into a batched MatMul and an Add.",
    .level = 2,
    .stages = {"simplify", "combine"},
    .order = 220,
    .rules = {{"Reshape", UnflattenGemm}},
});

}  // namespace
}  // namespace smelt::simplify
