// x * Sigmoid(x)      =>  Swish(x)
// x * Sigmoid(a * x)  =>  Swish<alpha = a>(x)

#include "smelt/plugin/pass.h"
#include "smelt/plugin/pattern.h"

namespace smelt::simplify {
namespace {

Outcome RecognizeSwish(Node product, Rewriter& graph) {
  Capture x;
  Capture factor;
  const Pattern scaled = Op("Mul", {x, AnyConstant().As(factor)});
  SMELT_TRY(Match(product, Op("Mul", {x, Op("Sigmoid", {OneOf({x, scaled})})})));
  if (!*factor) return graph.Replace(product, graph.Build("Swish", {*x}));

  const std::optional<double> alpha = factor->scalar();
  if (!alpha || (factor->rank() > 0 && !x->has_rank())) return NoMatch();
  if (static_cast<float>(*alpha) != *alpha) return Decline("alpha does not fit a float");
  return graph.Replace(product, graph.Build("Swish", {*x}, {{"alpha", *alpha}}));
}

const Registered kPass(Pass{
    .name = "recognize-swish",
    .doc = "Turns x * Sigmoid(alpha * x) into Swish (opset 24).",
    .level = 2,
    .stages = {"simplify"},
    .order = 305,
    .rules = {{"Mul", RecognizeSwish}},
});

}  // namespace
}  // namespace smelt::simplify
