// Gemm reads either operand transposed for nothing:
//
//   Gemm(Transpose(a), b)      =>  Gemm<transA = 1>(a, b)
//   MatMul(a, Transpose(b))    =>  Gemm<transB = 1>(a, b)               for matrices
//   Transpose(MatMul(a, b))    =>  Gemm<transA = 1, transB = 1>(b, a)

#include "plugins/simplify/movement/shapes.h"
#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

bool IsMatrixTranspose(Node node) { return node.Is("Transpose") && PermOf(node) == Axes{1, 0}; }

// Runtimes have Gemm for few types, whatever its schema allows.
bool CanBeGemm(Node product) {
  if (product.Is("Gemm")) return true;
  const ElementType type = product.output().element_type();
  return product.Is("MatMul") && product.input(0).rank() == 2 && product.input(1).rank() == 2 &&
         (type == ElementType::kF32 || type == ElementType::kF64);
}

Value BuildGemm(Node product, const Values& inputs, bool trans_a, bool trans_b, Rewriter& graph) {
  const Attributes attributes = {{"transA", trans_a}, {"transB", trans_b}};
  return product.Is("Gemm") ? graph.Clone(product, inputs, attributes)
                            : graph.Build("Gemm", inputs, attributes);
}

Outcome AbsorbOperands(Node product, Rewriter& graph) {
  if (!CanBeGemm(product)) return NoMatch();
  Values inputs = product.inputs();
  bool flips[] = {product.attribute("transA").Int() != 0, product.attribute("transB").Int() != 0};
  for (const size_t i : {0, 1}) {
    const Node transpose = inputs[i].producer();
    if (!IsMatrixTranspose(transpose)) continue;
    inputs[i] = transpose.input(0);
    flips[i] = !flips[i];
  }
  if (inputs == product.inputs()) return NoMatch();
  return graph.Replace(product, BuildGemm(product, inputs, flips[0], flips[1], graph));
}

Outcome AbsorbResult(Node transpose, Rewriter& graph) {
  const Node product = transpose.input(0).producer();
  if (!IsMatrixTranspose(transpose) || !CanBeGemm(product) || product.input(2)) return NoMatch();
  if (!product.output().has_one_use()) return Decline("the product has another reader");
  if (product.input(1).is_constant()) return Decline("runtimes prepack only the second operand");
  return graph.Replace(transpose, BuildGemm(product, {product.input(1), product.input(0)},
                                            product.attribute("transB").Int() == 0,
                                            product.attribute("transA").Int() == 0, graph));
}

const Registered kPass(Pass{
    .name = "transpose-into-gemm",
    .doc = "Lets Gemm's attributes do the work of a Transpose.",
    .level = 2,
    .targets = {"onnx"},
    .stages = {"combine"},
    .order = 150,
    .rules = {{{"Gemm", "MatMul"}, AbsorbOperands}, {"Transpose", AbsorbResult}},
});

}  // namespace
}  // namespace smelt::simplify
