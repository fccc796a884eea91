#include "server/pipeline/job/parts.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "server/graph/edit.h"
#include "server/ops/infer.h"

namespace smelt::server {
namespace {

std::vector<Dim> SymbolsOf(std::span<Value* const> values) {
  std::vector<Dim> symbols;
  for (const Value* value : values) {
    for (const Dim size : value != nullptr ? *value->type().shape : Shape()) {
      std::ranges::copy(size.Symbols(), std::back_inserter(symbols));
    }
  }
  return symbols;
}

// No path can leave such a chain and come back.
std::vector<std::vector<Node*>> Chains(const Graph& graph,
                                       const std::function<bool(const Node&)>& takes) {
  std::vector<std::vector<Node*>> chains;
  std::map<const Node*, size_t> by_last_node;
  for (Node* node : graph.nodes()) {
    if (!takes(*node)) continue;
    const Value* first = node->input(0);
    const auto before = by_last_node.find(first == nullptr ? nullptr : first->producer());
    const bool continues = before != by_last_node.end() && before->first->outputs().size() == 1 &&
                           first->uses().size() == 1;
    const size_t chain = by_last_node[node] = continues ? before->second : chains.size();
    if (!continues) chains.emplace_back();
    chains[chain].push_back(node);
  }
  return chains;
}

// Each size that is not fixed becomes a symbol of the new model.
absl::StatusOr<std::unique_ptr<Model>> AsModel(const OpRegistry& registry, const Graph& body) {
  auto part = std::make_unique<Model>();
  part->info = body.model().info;
  Graph& graph = part->graph();
  std::map<const Value*, Value*> copies = {{nullptr, nullptr}};
  std::vector<Dim> sizes;
  for (const Value* input : body.inputs()) {
    Type type = input->type();
    for (Dim& size : *type.shape) {
      if (size.is_constant()) continue;
      const auto number = std::ranges::find(sizes, size) - sizes.begin();
      if (number == std::ssize(sizes)) sizes.push_back(size);
      size = part->dims().InputSymbol(absl::StrCat("size", number));
    }
    copies[input] = graph.AddInput(absl::StrCat("input", input->index()), std::move(type));
  }
  for (const Node* node : body.nodes()) {
    std::vector<Value*> inputs;
    for (const Value* input : node->inputs()) {
      if (!copies.contains(input))
        copies[input] = part->NewConstant(*input->constant(), input->name);
      inputs.push_back(copies[input]);
    }
    Node* copy = CopyNode(*node, std::move(inputs), *part);
    copy->name = node->name;
    for (size_t i = 0; i < node->outputs().size(); ++i) copies[node->output(i)] = copy->output(i);
  }
  for (const Value* output : body.outputs()) {
    graph.AddOutput(copies[output], {absl::StrCat("output", graph.outputs().size())});
  }
  ABSL_RETURN_IF_ERROR(InferModel(registry, *part));
  return part;
}

}  // namespace

bool CanBeInPart(const Node& node) {
  const auto is_plain = [](const Value* value) {
    return value == nullptr ||
           (value->type().shape && (value->constant() != nullptr || !value->contents()));
  };
  const auto varies = [](const Value* value) {
    return value != nullptr && value->constant() == nullptr;
  };
  if (std::ranges::none_of(node.inputs(), varies) || node.graph()->parent() != nullptr ||
      !node.bodies().empty() || !std::ranges::all_of(node.inputs(), is_plain) ||
      !std::ranges::all_of(node.outputs(), is_plain)) {
    return false;
  }
  const std::vector<Dim> known = SymbolsOf(node.inputs());
  return std::ranges::all_of(SymbolsOf(node.outputs()),
                             [&](Dim symbol) { return std::ranges::count(known, symbol) > 0; });
}

absl::StatusOr<std::vector<std::unique_ptr<Model>>> SplitOffParts(
    const OpRegistry& ops, Model& model, const std::function<bool(const Node&)>& takes) {
  std::vector<std::unique_ptr<Model>> parts;
  for (const std::vector<Node*>& chain : Chains(model.graph(), takes)) {
    ABSL_ASSIGN_OR_RETURN(Node * region, OutlineRegion(chain));
    region->SetAttribute("part", std::ssize(parts));
    ABSL_ASSIGN_OR_RETURN(parts.emplace_back(), AsModel(ops, *region->bodies()[0]));
  }
  return parts;
}

}  // namespace smelt::server
