#include "plugins/fusion/epilogue.h"

#include <algorithm>
#include <unordered_map>

#include "plugins/fusion/shapes.h"

namespace smelt::fusion {
namespace {

// A vector of results stays whole through a reshape that cuts rows at multiples of this.
constexpr int64_t kVectorElements = 16;
// In the unit of Primitive::cost: more than a subtraction and a multiplication.
constexpr double kDequantizationCost = 1.5;

bool KeepsRows(Value from, Value to) {
  return from.dim(-1) == to.dim(-1) ||
         (Mod(from.dim(-1), kVectorElements) == 0 && Mod(to.dim(-1), kVectorElements) == 0);
}

// The values that follow from one contraction, element for element.
class Chain {
 public:
  enum class Purpose { kEpilogue, kScores };

  Chain(Node contraction, Purpose purpose, const EpilogueLimits& limits)
      : contraction_(contraction), purpose_(purpose) {
    Take(contraction, 0);
    // The earliest user goes first, so a path that leaves the chain and returns ends it.
    for (Node next = EarliestUser(); next && nodes_.size() < limits.nodes && limits.is_free(next);
         next = EarliestUser()) {
      if (!TryToTake(next)) break;
    }
    nodes_.resize(cuts_.back());
    if (purpose == Purpose::kEpilogue) EndAtBytes();
  }

  const std::vector<Node>& nodes() const { return nodes_; }

 private:
  void Take(Node node, int64_t arrangement) {
    nodes_.push_back(node);
    std::erase_if(open_uses_, [&](const Use& use) { return use.node == node; });
    if (open_uses_.empty()) cuts_.push_back(nodes_.size());
    arrangements_[node.output()] = arrangement;
    for (const Use& use : node.output().uses()) open_uses_.push_back(use);
  }

  // A dequantization at the end is left to the readers, so that bytes are what is stored.
  void EndAtBytes() {
    size_t end = nodes_.size();
    for (double cost = 0; --end > 0 && cost < kDequantizationCost;) {
      const Node node = nodes_[end];
      if (BytesOf(node.output().element_type()) == 1) return;
      if (WidensBytes(node) && node.input(0) == nodes_[end - 1].output() &&
          std::ranges::count(cuts_, end) > 0) {
        return nodes_.resize(end);
      }
      cost += kit::PrimitiveOf(node).cost(node);
    }
  }

  // Null if a value leaves the graph, or enters a body.
  Node EarliestUser() const {
    Node earliest;
    for (const Use& use : open_uses_) {
      if (!use.node || use.graph != contraction_.graph()) return {};
      if (!earliest || use.node.Precedes(earliest)) earliest = use.node;
    }
    return earliest;
  }

  bool TryToTake(Node node) {
    // Operands must agree on where each of the contraction's elements went.
    std::vector<Value> inside = node.inputs();
    std::erase_if(inside, [&](Value input) { return !arrangements_.contains(input); });
    const int64_t arrangement = arrangements_.at(inside[0]);
    const Class of = ClassOf(node);
    if (of == Class::kElementwise || of == Class::kIdentity ||
        (of == Class::kRowwise && purpose_ == Purpose::kScores)) {
      for (Value input : inside) {
        if (arrangements_.at(input) != arrangement || !SameShape(input, node.output()))
          return false;
      }
      Take(node, arrangement);
      return true;
    }
    if (inside != std::vector{node.input(0)} || !MayRearrange(node)) return false;
    Take(node, std::ssize(nodes_));
    return true;
  }

  bool MayRearrange(Node node) const {
    if (ClassOf(contraction_) == Class::kConv) return false;
    if (purpose_ == Purpose::kScores) {
      return ClassOf(node) == Class::kReshape && node.input(0).dim(-1) == node.output().dim(-1);
    }
    if (ClassOf(node) == Class::kReshape) return KeepsRows(node.input(0), node.output());
    const std::vector<int64_t> perm = node.attribute("perm").Ints();
    return ClassOf(node) == Class::kTranspose && !perm.empty() &&
           perm.back() == std::ssize(perm) - 1;
  }

  Node contraction_;
  Purpose purpose_;
  std::vector<Node> nodes_;
  std::vector<size_t> cuts_;  // So many of the nodes have no result but the last one's.
  std::vector<Use> open_uses_;
  std::unordered_map<Value, int64_t> arrangements_;
};

// The MatMul that takes these rows of weights, if that makes them attention. On the way the rows
// may form other matrices, as where several heads of queries share their keys.
Node MixOf(const std::vector<Node>& scores) {
  const Value weights = scores.back().output();
  const Node mix = weights.only_user();
  if (std::ranges::count_if(scores, [](Node node) { return ClassOf(node) == Class::kRowwise; }) !=
          1 ||
      ClassOf(mix) != Class::kMatMul || mix.input(0) != weights ||
      mix.graph() != scores[0].graph() || weights.dim(-2) != scores[0].output().dim(-2) ||
      kit::ComputedScalar(weights) != kit::ComputedScalar(scores[0].output())) {
    return {};
  }
  Shape rows = mix.output().shape();
  rows.back() = weights.dim(-1);
  const bool has_constant = scores[0].input(1).is_constant() || mix.input(1).is_constant();
  return rows == weights.shape() && !has_constant ? mix : Node();
}

}  // namespace

Anchored WithEpilogue(Node contraction, const EpilogueLimits& limits) {
  Anchored found;
  if (limits.joins_attention && ClassOf(contraction) == Class::kMatMul) {
    const Chain scores(contraction, Chain::Purpose::kScores, limits);
    if (const Node mix = MixOf(scores.nodes()); mix && limits.is_free(mix)) {
      found = {scores.nodes(), true};
      contraction = mix;
    }
  }
  found.nodes =
      kit::Joined(found.nodes, Chain(contraction, Chain::Purpose::kEpilogue, limits).nodes());
  return found;
}

}  // namespace smelt::fusion
