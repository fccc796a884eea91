// Fusion patterns: chains of nodes, described step by step, that become one region.
//
//   const FusionPattern kPattern = {.steps = {{.ops = {"MatMul"}},
//                                             {.classes = {OpClass::kElementwise}, .most = 4}}};
//   Outcome Apply(Node head, Rewriter& graph) { return kPattern.Fuse(head, graph); }
//
// A pattern is the rule of a backend pass in the stage "fuse". The pass gives it a name, a priority
// (`order`) and the backends that it is for (`targets`).
#ifndef SMELT_PLUGIN_FUSION_H_
#define SMELT_PLUGIN_FUSION_H_

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <vector>

#include "smelt/plugin/graph.h"
#include "smelt/plugin/outcome.h"
#include "smelt/plugin/rewriter.h"

namespace smelt {

struct FusionStep {
  // A node fits if it is one of these operators, or of one of these classes.
  std::vector<std::string_view> ops;
  std::vector<OpClass> classes;
  int least = 1;
  int most = 1;
  // Each is a chain that may feed another operand of the step's nodes, and is then fused too. It is
  // written from that operand upwards, and goes on through first inputs.
  std::vector<std::vector<FusionStep>> branches;

  bool Fits(Node node) const {
    const auto is_op = [&](std::string_view op) { return node.Is(op); };
    return node && (std::any_of(ops.begin(), ops.end(), is_op) ||
                    std::find(classes.begin(), classes.end(), node.op_class()) != classes.end());
  }
};

struct FusionPattern {
  // From the head on, each node is the only user of the one before. The longest match wins.
  std::vector<FusionStep> steps;
  // Optional. Anything but Ok() leaves the nodes as they are.
  Outcome (*veto)(const std::vector<Node>& nodes, const Context& context) = nullptr;

  Outcome Fuse(Node head, Rewriter& graph, const Attributes& attributes = {}) const {
    std::vector<Node> nodes;
    if (!Follow(steps, 0, 0, head, OnlyUser, nodes) || nodes.empty()) return NoMatch();
    if (veto != nullptr) SMELT_TRY(veto(nodes, graph));
    return graph.Fuse(nodes, attributes);
  }

 private:
  using Next = Node (*)(Node);

  static Node OnlyUser(Node node) {
    const Node user = node.output_count() == 1 ? node.output().only_user() : Node();
    return user.graph() == node.graph() ? user : Node();
  }
  static Node SoleFeeder(Node node, Value operand) {
    const Node producer = operand.producer();
    return OnlyUser(producer) == node ? producer : Node();
  }
  static Node FirstFeeder(Node node) { return SoleFeeder(node, node.input(0)); }

  // Adds to `nodes` what matches from `node` on, after `repeats` nodes have matched `chain[step]`.
  static bool Follow(const std::vector<FusionStep>& chain, size_t step, int repeats, Node node,
                     Next next, std::vector<Node>& nodes) {
    if (step == chain.size()) return true;
    const size_t matched = nodes.size();
    if (repeats < chain[step].most && chain[step].Fits(node)) {
      nodes.push_back(node);
      if (Follow(chain, step, repeats + 1, next(node), next, nodes)) {
        AddBranches(chain[step], node, nodes);
        return true;
      }
      nodes.resize(matched);
    }
    return repeats >= chain[step].least && Follow(chain, step + 1, 0, node, next, nodes);
  }

  static void AddBranches(const FusionStep& step, Node node, std::vector<Node>& nodes) {
    for (Value operand : node.inputs()) {
      const Node feeder = SoleFeeder(node, operand);
      if (std::find(nodes.begin(), nodes.end(), feeder) != nodes.end()) continue;
      for (const std::vector<FusionStep>& branch : step.branches) {
        if (Follow(branch, 0, 0, feeder, FirstFeeder, nodes)) break;
      }
    }
  }
};

}  // namespace smelt

#endif  // SMELT_PLUGIN_FUSION_H_
