// If(true, then: f(x), else: g(x))  =>  f(x)

#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

Outcome InlineTakenBranch(Node node, Rewriter& graph) {
  const auto condition = node.input(0).int_scalar();
  if (!condition) return NoMatch();
  const Graph taken = node.body(*condition != 0 ? "then_branch" : "else_branch");
  return graph.Replace(node, graph.Inline(taken));
}

const Registered kPass(Pass{
    .name = "inline-constant-if",
    .doc = "Replaces an If on a constant by the branch that it takes.",
    .stages = {"simplify", "combine"},
    .order = 20,
    .rules = {{"If", InlineTakenBranch}},
});

}  // namespace
}  // namespace smelt::simplify
