#include "server/graph/verifier.h"

#include <algorithm>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace smelt::server {
namespace {

template <typename... Parts>
absl::Status Broken(const Node& node, const Parts&... parts) {
  return absl::InternalError(
      absl::StrCat(node.is_return() ? "the graph's outputs" : node.Describe(), ": ", parts...));
}

absl::Status VerifyOperand(Node& reader, size_t index) {
  const Value* value = reader.input(index);
  if (value == nullptr) {
    return reader.is_return() ? Broken(reader, "output ", index, " has no value")
                              : absl::OkStatus();
  }
  if (value->erased()) return Broken(reader, "operand ", index, " has been erased");
  if (value->constant() != nullptr) return absl::OkStatus();
  const Node* ancestor = &reader;
  while (ancestor->graph() != value->graph()) {
    ancestor = ancestor->graph()->parent();
    if (ancestor == nullptr) return Broken(reader, "operand ", index, " is not visible here");
    if (ancestor->Is("Region", kSmeltDomain)) {
      return Broken(reader, "operand ", index, " is captured by a region");
    }
  }
  if (value->producer() != nullptr && !value->producer()->IsBefore(*ancestor)) {
    return Broken(reader, "operand ", index, " is used before its definition");
  }
  return absl::OkStatus();
}

absl::Status VerifyResult(const Node& node, const Value& value) {
  if (value.erased() || value.producer() != &node) return Broken(node, "a result is not its own");
  for (const Use& use : value.uses()) {
    if (use.node->erased() || use.node->input(use.index) != &value) {
      return Broken(node, "result ", value.index(), " has a stale use");
    }
  }
  if (!value.contents()) return absl::OkStatus();
  const std::optional<std::vector<int64_t>> shape = value.type().StaticShape();
  if (!shape || ElementCount(*shape) != std::ssize(*value.contents())) {
    return Broken(node, "the contents ", ToString(*value.contents()), " do not fit the type ",
                  value.type().ToString());
  }
  return absl::OkStatus();
}

absl::Status VerifyRegion(const Node& node) {
  auto agree = [](std::span<Value* const> outside, std::span<Value* const> inside) {
    return std::ranges::equal(outside, inside, [](const Value* a, const Value* b) {
      return a != nullptr && b != nullptr && Compatible(a->type(), b->type());
    });
  };
  const Graph* body = node.attributes().Body("body");
  if (body == nullptr || !agree(node.inputs(), body->inputs()) ||
      !agree(node.outputs(), body->outputs())) {
    return Broken(node, "its inputs and outputs do not match its body's");
  }
  return absl::OkStatus();
}

absl::Status VerifyNode(Node& node) {
  if (node.erased()) return Broken(node, "it is erased but still in the graph");
  if (node.previous() != nullptr && !node.previous()->IsBefore(node)) {
    return Broken(node, "its position is out of order");
  }
  for (size_t i = 0; i < node.inputs().size(); ++i) ABSL_RETURN_IF_ERROR(VerifyOperand(node, i));
  for (const Value* output : node.outputs()) {
    if (output != nullptr) {
      ABSL_RETURN_IF_ERROR(VerifyResult(node, *output));
    }
  }
  for (const Graph* body : node.bodies()) {
    if (body->parent() != &node) return Broken(node, "its body belongs to another node");
  }
  return node.Is("Region", kSmeltDomain) ? VerifyRegion(node) : absl::OkStatus();
}

}  // namespace

absl::Status Verify(const Model& model) {
  std::vector<const Graph*> pending = {&model.graph()};
  while (!pending.empty()) {
    const Graph& graph = *pending.back();
    pending.pop_back();
    for (Node* node = graph.first(); node != nullptr; node = node->next()) {
      ABSL_RETURN_IF_ERROR(VerifyNode(*node));
      pending.insert(pending.end(), node->bodies().begin(), node->bodies().end());
    }
    ABSL_RETURN_IF_ERROR(VerifyNode(*graph.return_node()));
  }
  return absl::OkStatus();
}

}  // namespace smelt::server
