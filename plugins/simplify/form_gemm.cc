// MatMul(a, b) + c  =>  Gemm(a, b, c)      for matrices
//
// A backend fuses the Add by itself, so this is not for bundles.

#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

Outcome FormGemm(Node sum, Rewriter& graph) {
  for (const size_t side : {0, 1}) {
    const Value product = sum.input(side);
    const Value a = product.producer().input(0);
    const Value b = product.producer().input(1);
    if (!product.producer().Is("MatMul") || a.rank() != 2 || b.rank() != 2) continue;
    if (!IsFloat(product.element_type())) return Decline("runtimes have no integer Gemm");
    if (a.producer().Is("DequantizeLinear") || b.producer().Is("DequantizeLinear")) {
      return Decline("runtimes fuse a quantized MatMul as it is");
    }
    if (!product.has_one_use()) return Decline("the product has another reader");
    if (!SameShape(product, sum.output())) return Decline("the addend may widen the product");
    return graph.Replace(sum, graph.Build("Gemm", {a, b, sum.input(1 - side)}));
  }
  return NoMatch();
}

const Registered kPass(Pass{
    .name = "form-gemm",
    .doc = "Merges the product of two matrices and the Add after it into a Gemm.",
    .level = 2,
    .targets = {"onnx"},
    .stages = {"combine"},
    .order = 450,
    .rules = {{"Add", FormGemm}},
});

}  // namespace
}  // namespace smelt::simplify
