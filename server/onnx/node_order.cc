#include "server/onnx/node_order.h"

#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "server/onnx/errors.h"

namespace smelt::server {
namespace {

using Names = std::vector<std::string_view>;

void AddReadNames(const onnx::NodeProto& node, Names& names);

void AddCapturedNames(const onnx::GraphProto& graph, Names& names) {
  absl::flat_hash_set<std::string_view> own;
  Names read;
  for (const auto& input : graph.input()) own.insert(input.name());
  for (const auto& initializer : graph.initializer()) own.insert(initializer.name());
  for (const auto& output : graph.output()) read.push_back(output.name());
  for (const onnx::NodeProto& node : graph.node()) {
    for (const std::string& output : node.output()) own.insert(output);
    AddReadNames(node, read);
  }
  for (const std::string_view name : read) {
    if (!own.contains(name)) names.push_back(name);
  }
}

// Recursion is as deep as the nesting of subgraphs, which parsing limits.
void AddReadNames(const onnx::NodeProto& node, Names& names) {
  names.insert(names.end(), node.input().begin(), node.input().end());
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (attribute.has_g()) AddCapturedNames(attribute.g(), names);
    for (const onnx::GraphProto& graph : attribute.graphs()) AddCapturedNames(graph, names);
  }
}

}  // namespace

absl::StatusOr<std::vector<const onnx::NodeProto*>> SortNodes(const NodeProtos& nodes) {
  absl::flat_hash_map<std::string_view, int> producers;
  producers.reserve(nodes.size());
  for (int i = 0; i < nodes.size(); ++i) {
    for (const std::string& output : nodes[i].output()) {
      if (!output.empty()) producers.emplace(output, i);
    }
  }

  enum State : char { kNew, kOpen, kDone };
  std::vector<State> states(nodes.size(), kNew);
  std::vector<const onnx::NodeProto*> order;
  std::vector<int> stack;
  for (int i = nodes.size(); i-- > 0;) stack.push_back(i);
  Names read;
  while (!stack.empty()) {
    const int index = stack.back();
    if (states[index] != kNew) {
      if (states[index] == kOpen) order.push_back(&nodes[index]);
      states[index] = kDone;
      stack.pop_back();
      continue;
    }
    states[index] = kOpen;
    read.clear();
    AddReadNames(nodes[index], read);
    for (const std::string_view name : read) {
      const auto producer = producers.find(name);
      if (producer == producers.end() || states[producer->second] == kDone) continue;
      if (states[producer->second] == kOpen) {
        return Invalid("the graph has a cycle: ", Describe(nodes[index]), " reads ", Quoted(name),
                       ", which depends on its own result");
      }
      stack.push_back(producer->second);
    }
  }
  return order;
}

std::string Describe(const onnx::NodeProto& node) {
  std::string type = absl::Utf8SafeCEscape(node.op_type());
  if (!node.name().empty()) return absl::StrCat(type, " ", Quoted(node.name()));
  if (node.output().empty()) return type;
  return absl::StrCat(type, " that computes ", Quoted(node.output(0)));
}

}  // namespace smelt::server
