// A fusion pattern with a repeat range: a MatMul, one to three nodes of an activation, and perhaps
// a Mul by a gate that a Tanh computes.
//
//   MatMul -> (Add, Sub, Max, Exp){1,3} -> Mul?
//                                 Tanh ----^

#include <vector>

#include "smelt/plugin/fusion.h"
#include "smelt/plugin/pass.h"

namespace {

// The region's kernel computes the product once for each element of its result.
smelt::Outcome KeepsTheShape(const std::vector<smelt::Node>& nodes, const smelt::Context&) {
  for (smelt::Node node : nodes) {
    if (!SameShape(node.output(), nodes[0].output())) return smelt::Decline("a node broadcasts");
  }
  return smelt::Ok();
}

const smelt::FusionPattern kPattern = {
    .steps = {{.ops = {"MatMul"}},
              {.ops = {"Add", "Sub", "Max", "Exp"}, .least = 1, .most = 3},
              {.ops = {"Mul"}, .least = 0, .branches = {{{.ops = {"Tanh"}}}}}},
    .veto = KeepsTheShape,
};

smelt::Outcome Apply(smelt::Node head, smelt::Rewriter& graph) {
  return kPattern.Fuse(head, graph);
}

const smelt::Registered kPass(smelt::Pass{
    .name = "example-gate",
    .doc = "Fuses a matrix product with its activation and its gate.",
    .kind = smelt::PassKind::kBackend,
    .targets = {"cpu"},
    .stages = {"fuse"},
    .rules = {{"MatMul", Apply}},
});

}  // namespace

SMELT_PLUGIN("example-gate", "1")
