#include "plugins/codegen/region.h"

#include <algorithm>
#include <stdexcept>

#include "plugins/codegen/elements/elements.h"

namespace smelt::codegen {

bool IsRegion(Node node) {
  if (node.part()) return false;
  return node.IsAny({"smelt.Region", "MatMul"}) || FindElementRule(node) != nullptr;
}

bool OnlyRegionsUse(Value value) {
  const std::vector<Use> uses = value.uses();
  return std::all_of(uses.begin(), uses.end(), [](const Use& use) { return IsRegion(use.node); });
}

Region::Region(Node node, const Storage& storage)
    : node_(node),
      storage_(storage),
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
  const auto chosen = storage_.layouts.find(Outside(value));
  return chosen == storage_.layouts.end() ? RowMajor(value.rank()) : chosen->second;
}

const View* Region::ViewOf(Value value) const {
  const auto view = storage_.views.find(IsStored(value) ? Outside(value) : node_.output());
  return view == storage_.views.end() ? nullptr : &view->second;
}

bool Region::IsDense(Value value, const Layout& layout) const {
  return IsStored(value) && ViewOf(value) == nullptr &&
         SameOrder(value.shape(), LayoutOf(value), layout);
}

Value Region::Destination() const {
  const View* view = ViewOf(result_);
  return view == nullptr ? node_.output() : view->whole;
}

std::optional<Layout> Region::SettledLayout() const {
  const auto settled = storage_.layouts.find(Destination());
  return settled == storage_.layouts.end() ? std::nullopt : std::optional(settled->second);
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
