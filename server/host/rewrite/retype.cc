#include "server/host/rewrite/retype.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "server/ops/infer.h"

namespace smelt::server {
namespace {

bool FollowsFromInputs(Dim dim) {
  return std::ranges::all_of(dim.Symbols(), [](Dim symbol) { return symbol.symbol()->is_input; });
}

int DepthOf(const Node* node) {
  int depth = 0;
  while ((node = node->graph()->parent()) != nullptr) ++depth;
  return depth;
}

// Outer graphs first, so that a body sees what its captures have become.
struct InferenceOrder {
  bool operator()(const Node* a, const Node* b) const {
    if (a->graph() == b->graph()) return a->IsBefore(*b);
    return std::pair(DepthOf(a), a->graph()->return_node()->id()) <
           std::pair(DepthOf(b), b->graph()->return_node()->id());
  }
};

struct Knowledge {
  Type type;
  std::optional<std::vector<Dim>> contents;
};

// Returns the outputs that changed.
std::vector<Value*> InferAgain(const OpRegistry& ops, Node& node) {
  std::vector<std::pair<Value*, Knowledge>> outputs;
  for (Value* output : node.outputs()) {
    if (output != nullptr) outputs.push_back({output, {output->type(), output->contents()}});
  }
  // A node that turns out unable to run is the model's own fault, and stays as it was.
  const bool inferred = InferNode(ops, node).ok();
  std::vector<Value*> changed;
  for (auto& [output, before] : outputs) {
    if (!inferred) {
      output->set_type(std::move(before.type));
      output->set_contents(std::move(before.contents));
    } else if (output->type() != before.type || output->contents() != before.contents) {
      changed.push_back(output);
    }
  }
  return changed;
}

}  // namespace

void InheritType(const Value& from, Value& to, bool with_all_symbols) {
  const auto lasts = [&](Dim dim) { return with_all_symbols || FollowsFromInputs(dim); };
  const Type& known = from.type();
  Type type = to.type();
  if (!known.is_tensor()) return;
  if (type.kind == Type::Kind::kUnknown) type = Type::TensorOf(known.element);
  if (type.element == ElementType::kUndefined) type.element = known.element;
  if (known.shape && !type.shape && std::ranges::all_of(*known.shape, lasts)) {
    type.shape = known.shape;
  }
  for (size_t i = 0; known.shape && type.shape && i < type.shape->size(); ++i) {
    Dim& dim = (*type.shape)[i];
    if (!dim.is_constant() && lasts((*known.shape)[i])) dim = (*known.shape)[i];
  }
  to.set_type(std::move(type));
  if (!to.contents() && from.contents() && std::ranges::all_of(*from.contents(), lasts)) {
    to.set_contents(from.contents());
  }
}

bool LooksDifferent(const Value& from, const Value& to) {
  return from.type() != to.type() || from.contents() != to.contents() ||
         (from.constant() == nullptr && to.constant() != nullptr);
}

std::vector<Node*> Retype(const OpRegistry& ops, std::span<Node* const> nodes,
                          const NodeFilter& is_exempt) {
  std::set<Node*, InferenceOrder> stale;
  const auto add = [&](Node* node) {
    if (node->erased()) return;
    if (node->is_return()) node = node->graph()->parent();
    if (node != nullptr && !node->erased() && !is_exempt(*node)) stale.insert(node);
  };
  for (Node* node : nodes) add(node);
  std::vector<Node*> inferred;
  while (!stale.empty()) {
    inferred.push_back(stale.extract(stale.begin()).value());
    for (const Value* output : InferAgain(ops, *inferred.back())) {
      for (const Use& use : output->uses()) add(use.node);
    }
  }
  return inferred;
}

}  // namespace smelt::server
