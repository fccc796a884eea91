#include "plugins/fusion/role.h"

#include <algorithm>

namespace smelt::fusion {

Role RoleOf(Node node) {
  if (node.IsAny({"Identity", "Reshape", "Transpose", "Expand", "smelt.StridedSlice",
                  "smelt.Windows", "smelt.Iota"})) {
    return Role::kView;
  }
  if (node.IsAny({"Pad", "Concat", "Gather", "GatherElements", "GatherND"}))
    return Role::kSelection;
  if (node.IsAny({"ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin"})) return Role::kReduction;
  if (node.Is("Softmax")) return Role::kSoftmax;
  if (node.IsAny({"MatMul", "Conv"})) return Role::kContraction;
  const bool is_elementwise = node.op_class() == OpClass::kElementwise && node.is_pure();
  return is_elementwise && !node.Is("smelt.ReadDims") ? Role::kElementwise : Role::kBarrier;
}

int64_t RowAxes(const Shape& part, const Shape& whole) {
  if (part.size() != whole.size()) return 0;
  const auto row = std::mismatch(part.begin(), part.end(), whole.begin()).first;
  return std::all_of(row, part.end(), [](Dim size) { return size == 1; }) ? part.end() - row : 0;
}

}  // namespace smelt::fusion
