#include "plugins/codegen/host/concat_views.h"

#include <algorithm>

namespace smelt::codegen {
namespace {

Node LastOf(Node node) {
  return node.Is("smelt.Region") ? node.body().outputs()[0].producer() : node;
}

bool CanLieInAnother(Value value) {
  return IsRegion(value.producer()) && !LastOf(value.producer()).Is("Concat") &&
         !value.contents() && OnlyRegionsUse(value);
}

}  // namespace

std::unordered_map<Value, View> ViewsIntoConcat(Node node, const std::vector<Value>& dead,
                                                const Plan& plan) {
  const Node concat = LastOf(node);
  if (!concat.Is("Concat")) return {};
  const Storage undecided;
  const Region region(node, undecided);
  const int64_t axis = AxisOf(concat);
  std::unordered_map<Value, View> views;
  Dim start = 0;
  for (Value input : concat.inputs()) {
    if (!plan.Knows(input.shape())) return {};
    const Value operand = region.IsStored(input) ? region.Outside(input) : Value();
    if (std::find(dead.begin(), dead.end(), operand) != dead.end() && CanLieInAnother(operand)) {
      views.emplace(operand, View{node.output(), axis, start});
    }
    start += input.dim(axis);
  }
  return views;
}

}  // namespace smelt::codegen
