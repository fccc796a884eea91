// A fused region as a kernel sees it: a body with one result, and where its operands lie. A node
// that nothing was fused with is a region of itself.
#pragma once

#include <initializer_list>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "plugins/codegen/tensor.h"
#include "smelt/plugin/graph.h"

namespace smelt::codegen {

// Values that are absent are row-major.
using Layouts = std::unordered_map<Value, Layout>;

bool IsRegion(Node node);

class Region {
 public:
  Region(Node node, const Layouts& layouts);

  Node node() const { return node_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  std::vector<Node> NodesOf(std::initializer_list<std::string_view> ops) const;

  const std::vector<Value>& operands() const { return operands_; }
  Value result() const { return result_; }

  // Whether a value that the body uses is in memory, rather than computed by the body.
  bool IsStored(Value value) const { return value.is_constant() || outside_.contains(value); }

  // The enclosing graph's value for an operand, or the constant itself.
  Value Outside(Value value) const { return value.is_constant() ? value : outside_.at(value); }
  Layout LayoutOf(Value value) const;

  // The memory traffic of reading each operand and writing the result once.
  Dim Bytes() const;

 private:
  Node node_;
  const Layouts& layouts_;
  std::vector<Node> nodes_;
  std::vector<Value> operands_;
  Value result_;
  std::unordered_map<Value, Value> outside_;
};

}  // namespace smelt::codegen
