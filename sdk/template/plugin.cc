// Max(x, Neg(x))  =>  Abs(x)

#include "smelt/plugin/pass.h"
#include "smelt/plugin/pattern.h"

namespace {

smelt::Outcome FormAbs(smelt::Node max, smelt::Rewriter& graph) {
  smelt::Capture x;
  SMELT_TRY(Match(max, smelt::Op("Max", {x, smelt::Op("Neg", {x})})));
  return graph.Replace(max, graph.Build("Abs", {*x}));
}

const smelt::Registered kPass(smelt::Pass{
    .name = "my-plugin",
    .doc = "Turns Max(x, -x) into Abs(x).",
    .stages = {"simplify"},
    .rules = {{"Max", FormAbs}},
});

}  // namespace

SMELT_PLUGIN("my-plugin", "0.1")
