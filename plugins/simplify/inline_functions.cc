// Replaces each call of a local function by its body, so that the other passes see into it and
// across it. Runtimes inline functions too.

#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

Outcome InlineCall(Node node, Rewriter& graph) {
  return node.domain().empty() && node.is_pure() ? NoMatch() : graph.Expand(node);
}

const Registered kPass(Pass{
    .name = "inline-functions",
    .doc = "Replaces the calls of the model's local functions by their bodies.",
    .stages = {"prepare"},
    .order = 20,
    .rules = {{InlineCall}},
});

}  // namespace
}  // namespace smelt::simplify
