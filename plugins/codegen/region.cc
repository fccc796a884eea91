#include "plugins/codegen/region.h"

#include <stdexcept>

#include "plugins/codegen/elements/elements.h"

namespace smelt::codegen {

bool IsRegion(Node node) {
  return node.IsAny({"smelt.Region", "MatMul"}) || FindElementRule(node) != nullptr;
}

Region::Region(Node node, const Layouts& layouts)
    : node_(node),
      layouts_(layouts),
      nodes_{node},
      operands_(node.inputs()),
      result_(node.output()) {
  if (node.Is("smelt.Region")) {
    if (node.output_count() != 1) throw std::runtime_error("a region must have one output");
    nodes_ = node.body().nodes();
    operands_ = node.body().inputs();
    result_ = node.body().outputs()[0];
  }
  for (size_t i = 0; i < operands_.size(); ++i) outside_[operands_[i]] = node.input(i);
}

std::vector<Node> Region::NodesOf(std::initializer_list<std::string_view> ops) const {
  std::vector<Node> found = nodes_;
  std::erase_if(found, [&](Node node) { return !node.IsAny(ops); });
  return found;
}

Layout Region::LayoutOf(Value value) const {
  const auto chosen = layouts_.find(Outside(value));
  return chosen == layouts_.end() ? RowMajor(value.rank()) : chosen->second;
}

Dim Region::Bytes() const {
  Dim bytes = BytesOf(result_);
  for (Node node : nodes_) {
    const bool reads_a_part =
        node.IsAny({"Gather", "GatherElements", "GatherND", "smelt.StridedSlice"});
    for (Value input : node.inputs()) {
      if (!input || !IsStored(input)) continue;
      bytes += reads_a_part && input == node.input(0) ? BytesOf(node.output()) : BytesOf(input);
    }
  }
  return bytes;
}

}  // namespace smelt::codegen
