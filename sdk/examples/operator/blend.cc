// An operator of a vendor's domain:  example.vendor.Blend<weight>(a, b) = a + weight * (b - a)
//
// With a shape rule and an expansion it can be folded, verified and compiled.

#include "smelt/plugin/operator.h"

namespace {

smelt::Outcome Infer(smelt::Node blend, smelt::OutputTypes& outputs) {
  if (blend.input_count() != 2) return smelt::Decline("Blend takes two inputs");
  outputs.SetLike(0, blend.input(0));
  return smelt::Ok();
}

smelt::Outcome Expand(smelt::Node blend, smelt::OutputBuilder& graph) {
  const smelt::Value a = blend.input(0);
  const smelt::Value weight = graph.Scalar(a.element_type(), blend.attribute("weight").Float(0.5F));
  return graph.Return({graph.Add(a, graph.Mul(weight, graph.Sub(blend.input(1), a)))});
}

const smelt::Registered kBlend(smelt::Operator{
    .domain = "example.vendor",
    .type = "Blend",
    .doc = "Interpolates between two tensors of one shape.",
    .op_class = smelt::OpClass::kElementwise,
    .infer = Infer,
    .expand = Expand,
});

}  // namespace

SMELT_PLUGIN("example-blend", "1")
