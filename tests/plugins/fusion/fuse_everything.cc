// A plugin whose pattern takes no account of what a backend can compile.

#include "smelt/plugin/pass.h"

namespace {

smelt::Outcome FuseEverything(smelt::Graph graph, smelt::Rewriter& rewriter) {
  return rewriter.Fuse(graph.nodes());
}

const smelt::Registered kPass(smelt::Pass{
    .name = "fuse-everything",
    .doc = "Makes one region of each graph.",
    .kind = smelt::PassKind::kBackend,
    .stages = {"fuse"},
    .run = FuseEverything,
});

}  // namespace

SMELT_PLUGIN("fuse-everything", "1")
