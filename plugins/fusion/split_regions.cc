// Takes apart the regions that no loop nest can compute, which another plugin's pattern may form:
// those with several results, with an operator that is never fused, or with a contraction whose
// users are not its epilogue.

#include <algorithm>
#include <limits>
#include <vector>

#include "plugins/fusion/epilogue.h"
#include "plugins/fusion/role.h"
#include "smelt/plugin/pass.h"

namespace smelt::fusion {
namespace {

bool IsOneKernel(Graph body) {
  const std::vector<Node> nodes = body.nodes();
  const auto find = [&](Role role) {
    return std::find_if(nodes.begin(), nodes.end(),
                        [&](Node node) { return RoleOf(node) == role; });
  };
  if (body.outputs().size() != 1 || find(Role::kBarrier) != nodes.end()) return false;
  const auto contraction = find(Role::kContraction);
  if (contraction == nodes.end()) return true;

  const std::vector<Node> chain = WithEpilogue(
      *contraction, {std::numeric_limits<size_t>::max(), true, [](Node) { return true; }});
  return chain.back().output() == body.outputs()[0] &&
         std::all_of(nodes.begin(), nodes.end(), [&](Node node) {
           const Role role = RoleOf(node);
           return role == Role::kView || role == Role::kSelection || role == Role::kElementwise ||
                  std::find(chain.begin(), chain.end(), node) != chain.end();
         });
}

Outcome Split(Node region, Rewriter& graph) {
  if (region.part() || IsOneKernel(region.body())) return NoMatch();
  return graph.Replace(region, graph.Inline(region.body(), region.inputs()));
}

const Registered kPass(Pass{
    .name = "split-regions",
    .doc = "Takes apart the regions of other plugins that cannot run as one kernel.",
    .kind = PassKind::kBackend,
    .level = 0,
    .required = true,
    .targets = {"cpu", "cuda"},
    .stages = {"fuse", "schedule"},
    .order = 900,
    .rules = {{"smelt.Region", Split}},
});

}  // namespace
}  // namespace smelt::fusion
