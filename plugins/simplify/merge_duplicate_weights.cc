// Stores equal constants once.
//
// Weights are compared first, while they are still views of the model's file: comparing folded
// ones would compute them. The small constants that other passes build are merged last.

#include <algorithm>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "plugins/simplify/constants.h"
#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

Outcome MergeEqual(const Values& constants, Rewriter& rewriter) {
  std::unordered_map<uint64_t, Values> by_hash;
  for (const Value constant : constants) {
    Values& earlier = by_hash[constant.constant_hash()];
    const auto twin =
        std::ranges::find_if(earlier, [&](Value other) { return ConstantsEqual(other, constant); });
    if (twin == earlier.end()) {
      earlier.push_back(constant);
    } else {
      rewriter.Tally(rewriter.Replace(constant, *twin));
    }
  }
  return Ok();
}

Outcome MergeWeights(Graph graph, Rewriter& rewriter) {
  return graph.owner() ? Ok() : MergeEqual(ConstantsIn(graph), rewriter);
}

Outcome MergeSmallConstants(Graph graph, Rewriter& rewriter) {
  if (graph.owner()) return Ok();
  Values constants = ConstantsIn(graph);
  std::erase_if(constants, [](Value constant) { return !IsSmallConstant(constant); });
  return MergeEqual(constants, rewriter);
}

const Registered kWeights(Pass{
    .name = "merge-duplicate-weights",
    .doc = "Stores equal constants once.",
    .stages = {"prepare"},
    .order = 50,
    .run = MergeWeights,
});

const Registered kSmallConstants(Pass{
    .name = "merge-small-constants",
    .doc = "Stores once the equal constants that other passes have built.",
    .stages = {"finish"},
    .order = 90,
    .run = MergeSmallConstants,
});

}  // namespace
}  // namespace smelt::simplify
