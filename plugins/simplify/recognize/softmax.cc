// e = Exp(x - max(x));  e / sum(e)  =>  Softmax(x)
//
// Without the maximum the formula overflows where Softmax does not, so that form stays.

#include "plugins/simplify/recognize/statistics.h"
#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

Outcome RecognizeSoftmax(Node root, Rewriter& graph) {
  Capture x;
  Capture peak;
  Capture powers;
  Capture total;
  const Pattern exp = Op("Exp", {Op("Sub", {x, Statistic("ReduceMax", x).As(peak)})}).As(powers);
  const Pattern sum = Statistic("ReduceSum", powers).As(total);
  SMELT_TRY(Match(root, OneOf({Op("Div", {exp, sum}), Op("Mul", {exp, Op("Reciprocal", {sum})})})));
  const std::vector<int64_t> axes = ReducedAxes(total.node());
  if (axes.size() != 1 || axes != ReducedAxes(peak.node())) {
    return Decline("the maximum and the sum are not over one and the same axis");
  }
  return graph.Replace(root, graph.Build("Softmax", {*x}, {{"axis", axes[0]}}));
}

const Registered kPass(Pass{
    .name = "recognize-softmax",
    .doc = "Turns the formula of Softmax into the operator.",
    .level = 2,
    .stages = {"simplify"},
    .order = 320,
    .rules = {{{"Div", "Mul"}, RecognizeSoftmax}},
});

}  // namespace
}  // namespace smelt::simplify
