// A fused region as a kernel sees it: a body with one result, and where its operands lie. A node
// that nothing was fused with is a region of itself.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "plugins/codegen/tensor.h"
#include "smelt/plugin/graph.h"

namespace smelt::codegen {

// Where a tensor lies within another, whose address and layout it shares.
struct View {
  Value whole;
  int64_t axis;
  Dim start;
};

// How the tensors between regions lie in memory. By default each is row-major, and on its own.
struct Storage {
  std::unordered_map<Value, Layout> layouts;
  std::unordered_map<Value, View> views;
};

// A region that another backend has compiled is none to this one.
bool IsRegion(Node node);

// Anything else reads a tensor as one row-major block.
bool OnlyRegionsUse(Value value);

class Region {
 public:
  Region(Node node, const Storage& storage);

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

  // Of an operand or the result; null if it is on its own.
  const View* ViewOf(Value value) const;
  // Whether the value is in memory as one block, in this order.
  bool IsDense(Value value, const Layout& layout) const;

  // The enclosing graph's tensor that the result is written to, and its layout if that is settled.
  Value Destination() const;
  std::optional<Layout> SettledLayout() const;

  // The memory traffic of reading each operand and writing the result once.
  Dim Bytes() const;

 private:
  Node node_;
  const Storage& storage_;
  std::vector<Node> nodes_;
  std::vector<Value> operands_;
  Value result_;
  std::unordered_map<Value, Value> outside_;
};

}  // namespace smelt::codegen
