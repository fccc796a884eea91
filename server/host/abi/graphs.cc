// The host functions that read graphs and nodes.
#include <vector>

#include "server/host/abi/attributes.h"
#include "server/host/abi/handles.h"
#include "server/host/abi/table.h"

namespace smelt::server {
namespace {

SmeltOperatorClass ClassOf(const Node& node) {
  switch (Call::Current().session.ops.ClassOf(node)) {
    case OpClass::kElementwise:
      return SMELT_CLASS_ELEMENTWISE;
    case OpClass::kBroadcast:
      return SMELT_CLASS_BROADCAST;
    case OpClass::kMovement:
      return SMELT_CLASS_MOVEMENT;
    case OpClass::kReduction:
      return SMELT_CLASS_REDUCTION;
    case OpClass::kContraction:
      return SMELT_CLASS_CONTRACTION;
    case OpClass::kOpaque:
      break;
  }
  return SMELT_CLASS_OPAQUE;
}

bool IsBody(const Attribute& attribute) {
  return std::holds_alternative<Graph*>(attribute.value) ||
         std::holds_alternative<std::vector<Graph*>>(attribute.value);
}

void AddNodeFunctions(SmeltHost& host) {
  host.node_id = [](SmeltNode* node) { return node ? FromC(node)->id() + 1 : 0; };
  host.node_is_live = [](SmeltNode* node) -> int32_t { return Live(node) != nullptr; };
  host.node_graph = [](SmeltNode* node) { return Live(node) ? ToC(Live(node)->graph()) : nullptr; };
  host.node_name = [](SmeltNode* node) {
    return Live(node) ? ToC(Live(node)->name) : SmeltString{};
  };
  host.node_type = [](SmeltNode* node) {
    return Live(node) ? ToC(Live(node)->op_type()) : SmeltString{};
  };
  host.node_domain = [](SmeltNode* node) {
    return Live(node) ? ToC(Live(node)->domain()) : SmeltString{};
  };
  host.node_class = [](SmeltNode* node) -> SmeltOperatorClass {
    return Live(node) ? ClassOf(*Live(node)) : SMELT_CLASS_OPAQUE;
  };
  host.node_is_pure = [](SmeltNode* node) -> int32_t {
    return Live(node) && Call::Current().session.ops.IsPure(*Live(node));
  };
  host.node_precedes = [](SmeltNode* first, SmeltNode* second) -> int32_t {
    const Node* a = Live(first);
    const Node* b = Live(second);
    return a && b && a->graph() == b->graph() && a->IsBefore(*b);
  };
  host.node_input_count = [](SmeltNode* node) {
    return Live(node) ? Live(node)->inputs().size() : 0;
  };
  host.node_input = [](SmeltNode* node, size_t index) {
    return Live(node) ? ToC(Live(node)->input(index)) : nullptr;
  };
  host.node_output_count = [](SmeltNode* node) {
    return Live(node) ? Live(node)->outputs().size() : 0;
  };
  host.node_output = [](SmeltNode* node, size_t index) {
    return Live(node) ? ToC(Live(node)->output(index)) : nullptr;
  };
  host.node_body = [](SmeltNode* node, SmeltString name) {
    return Live(node) ? ToC(Live(node)->attributes().Body(FromC(name))) : nullptr;
  };
  host.node_bodies = [](SmeltNode* node, SmeltGraph** out, size_t capacity) {
    return Live(node) ? CopyOut(Live(node)->bodies(), out, capacity) : 0;
  };
}

void AddAttributeFunctions(SmeltHost& host) {
  host.node_attribute = [](SmeltNode* node, SmeltString name) {
    if (Live(node) == nullptr) return SmeltAttribute{name};
    for (const Attribute& attribute : Live(node)->attributes()) {
      if (attribute.name == FromC(name) && !IsBody(attribute)) return ExportAttribute(attribute);
    }
    return SmeltAttribute{name};
  };
  host.node_attributes = [](SmeltNode* node, SmeltAttribute* out, size_t capacity) {
    size_t count = 0;
    if (Live(node) == nullptr) return count;
    for (const Attribute& attribute : Live(node)->attributes()) {
      if (IsBody(attribute)) continue;
      if (count < capacity) out[count] = ExportAttribute(attribute);
      ++count;
    }
    return count;
  };
  host.attributes_equal = [](SmeltNode* first, SmeltNode* second) -> int32_t {
    const Node* a = Live(first);
    const Node* b = Live(second);
    return a && b && a->bodies().empty() && a->overload == b->overload &&
           a->attributes() == b->attributes();
  };
}

}  // namespace

void AddGraphFunctions(SmeltHost& host) {
  host.graph_nodes = [](SmeltGraph* graph, SmeltNode** out, size_t capacity) -> size_t {
    if (graph == nullptr) return 0;
    return capacity == 0 ? FromC(graph)->num_nodes()
                         : CopyOut(FromC(graph)->nodes(), out, capacity);
  };
  host.graph_inputs = [](SmeltGraph* graph, SmeltValue** out, size_t capacity) {
    return graph ? CopyOut(FromC(graph)->inputs(), out, capacity) : 0;
  };
  host.graph_outputs = [](SmeltGraph* graph, SmeltValue** out, size_t capacity) {
    return graph ? CopyOut(FromC(graph)->outputs(), out, capacity) : 0;
  };
  host.graph_output_name = [](SmeltGraph* graph, size_t index) {
    const bool exists = graph && index < FromC(graph)->outputs().size();
    return exists ? ToC(FromC(graph)->output_info(index).name) : SmeltString{};
  };
  host.graph_captures = [](SmeltGraph* graph, SmeltValue** out, size_t capacity) {
    return graph ? CopyOut(Captures(*FromC(graph)), out, capacity) : 0;
  };
  host.graph_owner = [](SmeltGraph* graph) {
    return graph ? ToC(FromC(graph)->parent()) : nullptr;
  };
  AddNodeFunctions(host);
  AddAttributeFunctions(host);
}

}  // namespace smelt::server
