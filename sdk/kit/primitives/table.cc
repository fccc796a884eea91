#include <string>
#include <string_view>
#include <unordered_map>

#include "sdk/kit/primitives/families.h"

namespace smelt::kit {
namespace {

using enum Class;

// These have no rule: a backend's templates or the host program compute them.
constexpr Primitive kOtherRows[] = {
    {"MatMul", kMatMul},      {"smelt.Region", kRegion},
    {"smelt.Dims", kSizes},   {"smelt.ReadDims", kReadSizes},
    {"smelt.Entropy", kDraw}, {"If", kIf},
    {"Loop", kLoop},
};

// Lowering leaves none of these, but a model that stays ONNX is fused with them in it.
constexpr Primitive kUnloweredRows[] = {
    {"Slice", kSlice, Free},           {"Squeeze", kReshape, Free},
    {"Unsqueeze", kReshape, Free},     {"Flatten", kReshape, Free},
    {"Relu", kElementwise, Simple},    {"Clip", kElementwise, Simple},
    {"Greater", kElementwise, Simple}, {"GreaterOrEqual", kElementwise, Simple},
    {"ReduceMean", kReduction},        {"LayerNormalization", kRowwise},
    {"RMSNormalization", kRowwise},    {"Gemm", kMatMul},
};

const Primitive* FindRow(Node node) {
  static const auto* const kByOperator = [] {
    auto* rows = new std::unordered_map<std::string_view, const Primitive*>;
    for (const std::span<const Primitive> family : {BoxRows(),
                                                    CacheRows(),
                                                    ConvolutionRows(),
                                                    ElementwiseRows(),
                                                    MovementRows(),
                                                    QuantizedRows(),
                                                    ReductionRows(),
                                                    RowQuantizerRows(),
                                                    SequentialRows(),
                                                    TopKRows(),
                                                    {kOtherRows},
                                                    {kUnloweredRows}}) {
      for (const Primitive& row : family) rows->emplace(row.op, &row);
    }
    return rows;
  }();
  const auto found = kByOperator->find(node.op());
  return found == kByOperator->end() ? nullptr : found->second;
}

}  // namespace

const Primitive& PrimitiveOf(Node node) {
  static constexpr Primitive kForeignRow{"", kForeign};
  static constexpr Primitive kElementwiseRow{"", kElementwise, LibraryCall};
  static constexpr Primitive kUnknownRow{"", kUnknown};
  if (const Primitive* row = FindRow(node))
    return row->of == kRegion && node.part() ? kForeignRow : *row;
  if (node.kernel() != nullptr) return kForeignRow;
  return node.op_class() == OpClass::kElementwise && node.is_pure() ? kElementwiseRow : kUnknownRow;
}

Option ExpandOption() {
  return Option::String(
      "expand", "",
      "Operators to expand into primitives rather than keep whole, as in Gelu,Softmax.");
}

bool KeepsWhole(Node node, const Context& context) {
  const Primitive& row = PrimitiveOf(node);
  const bool takes_blocks = row.quantization == Quantization::kBlocks &&
                            context.backend_fuses("blocks") && node.attribute("rounds").Int(0) == 0;
  if (row.quantization != Quantization::kNone && !takes_blocks &&
      !context.backend_fuses("quantized")) {
    return false;
  }
  if (!row.needs.empty() && !context.backend_fuses(row.needs)) return false;
  return row.keeps != nullptr && !context.OptionLists("expand", node.op()) &&
         ScalarOf(node.input(0).element_type()) && row.keeps(node);
}

Outcome Supports(Node node, const Context&) {
  const Primitive& row = PrimitiveOf(node);
  if (row.of == kUnknown || (IsFusible(row.of) && !IsRegion(node))) {
    return Decline("no kernel computes it");
  }
  for (Value value : Joined(node.inputs(), node.outputs())) {
    if (value && !ScalarOf(value.element_type())) {
      return Decline("it has elements of type " + std::string(NameOf(value.element_type())));
    }
  }
  return row.check != nullptr ? row.check(node) : Ok();
}

}  // namespace smelt::kit
