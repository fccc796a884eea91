// Removes the nodes that no output depends on. ONNX's operators have no side effects, so this
// includes random and unknown ones.

#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

Outcome EraseIfUnused(Node node, Rewriter& graph) {
  for (size_t i = 0; i < node.output_count(); ++i) {
    if (node.output(i).use_count() > 0) return NoMatch();
  }
  return graph.Erase(node);
}

const Registered kPass(Pass{
    .name = "remove-dead-code",
    .doc = "Removes the nodes that no output depends on.",
    .stages = {"prepare", "combine"},
    .order = 10,
    .rules = {{EraseIfUnused}},
});

}  // namespace
}  // namespace smelt::simplify
