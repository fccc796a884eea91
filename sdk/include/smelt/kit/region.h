// A fused region as a kernel sees it: a body with results of one shape, and where its operands lie.
// A node that nothing was fused with is a region of itself.
#pragma once

#include <initializer_list>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "smelt/kit/encoding.h"
#include "smelt/kit/primitives.h"
#include "smelt/kit/tensor.h"
#include "smelt/plugin/graph.h"

namespace smelt::kit {

// Where a tensor lies within another, whose address and layout it shares.
struct View {
  Value whole;
  int64_t axis;
  Dim start;
};

// An output that continues an input along an axis, of the model or of a Loop's body. Its memory has
// the input's rows in it already, and may have room for more along that axis.
struct Extension {
  Value past;
  int64_t axis;
};

// How the tensors between regions lie in memory. By default each is row-major, and on its own.
struct Storage {
  std::unordered_map<Value, Layout> layouts;
  std::unordered_map<Value, View> views;
  std::unordered_map<Value, Extension> extensions;
  // The outputs that only the caller reads, who may not want all their rows.
  std::unordered_set<Value> for_caller;
  // What a value's readers need, or would have. A template follows it unless it only ever writes
  // row-major.
  std::unordered_map<Value, Layout> wanted;

  // For a constant that has the bytes of a product's BlockWeights: those codes.
  std::unordered_map<Value, Value> same_codes;

  bool narrows_weights = false;
  mutable std::unordered_map<Value, const Encoding*> encodings;  // Of those asked about so far.
};

// softmax(queries * keys) * values, as fusion forms it. The nodes from `scores` to `softmax` are
// its score and mask expressions, and those from there to `mix` act on the weights.
struct Attention {
  Node scores;
  Node softmax;
  Node mix;

  // What those last nodes do to the weights, besides reshaping them and rounding them.
  enum class Weighting { kNothing, kNanToZero, kOther };
  Weighting weighting() const;
};

// The attribute of a region that is one.
inline constexpr const char* kIsAttention = "attention";

// A region that another backend has compiled is none to this one.
bool IsRegion(Node node);

// Anything else reads a tensor as one row-major block.
bool OnlyRegionsUse(Value value);

class Region {
 public:
  Region(Node node, const Storage& storage);

  Node node() const { return node_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  std::vector<Node> NodesOf(std::initializer_list<Class> classes) const;

  const std::vector<Value>& operands() const { return operands_; }
  const std::vector<Value>& results() const { return results_; }
  Value result() const { return results_[0]; }

  // What decides its template: attention; or else a MatMul or a Conv; or else a Concat that gives
  // its only result. Each is empty if the region has none.
  std::optional<Attention> attention() const;
  Node product() const;
  Node concat() const;

  // Whether a value that the body uses is in memory, rather than computed by the body.
  bool IsStored(Value value) const { return value.is_constant() || outside_.contains(value); }

  // The enclosing graph's value for an operand, or the constant itself.
  Value Outside(Value value) const { return value.is_constant() ? value : outside_.at(value); }
  Layout LayoutOf(Value value) const;
  // Null unless it is a constant that the bundle keeps in an encoding.
  const Encoding* EncodingOf(Value value) const;
  bool narrows_weights() const { return storage_.narrows_weights; }
  // Null unless the value is read from the codes of a product.
  Value CodesHolding(Value value) const;

  // Of an operand or the result; null if it is on its own.
  const View* ViewOf(Value value) const;
  // The enclosing graph's tensor whose memory an operand or the result lies in.
  Value Holder(Value value) const;
  // Of that tensor; null unless it is one.
  const Extension* ExtensionOf(Value value) const;
  bool IsOnlyForCaller() const {
    return results_.size() == 1 && storage_.for_caller.contains(node_.output());
  }
  // Whether the value is in memory as one block, in this order.
  bool IsDense(Value value, const Layout& layout) const;

  Value Destination() const { return Holder(result()); }
  // Empty if the results may be stored in any.
  std::optional<Layout> WantedLayout() const;

  // The memory traffic of reading each operand and writing each result once.
  Dim Bytes() const;

 private:
  Node node_;
  const Storage& storage_;
  std::vector<Node> nodes_;
  std::vector<Value> operands_;
  std::vector<Value> results_;
  std::unordered_map<Value, Value> outside_;
};

}  // namespace smelt::kit
