#include "plugins/cpu/kernels/mask.h"

#include <algorithm>
#include <bit>
#include <unordered_set>
#include <vector>

namespace smelt::cpu {
namespace {

using namespace kit;  // NOLINT(google-build-using-namespace)
using ir::Expr;

// Scores would have to differ by nearly the largest float to bridge the gap.
constexpr double kHidden = -3e38;
constexpr double kOrdinary = -1e30;
constexpr float kLargestOrdinary = 1e15F;

std::unordered_set<Value> Descendants(const Region& region, Value from) {
  std::unordered_set<Value> found = {from};
  for (Node node : region.nodes()) {
    if (std::ranges::any_of(node.inputs(), [&](Value input) { return found.contains(input); })) {
      found.insert(node.output());
    }
  }
  return found;
}

// Anything else could be a mask of its own, which hides what the last one lets through.
bool IsOnlyScaled(Value value, Value scores) {
  while (value != scores) {
    const Node node = value.producer();
    std::vector<Value> inputs = node.inputs();
    if (node.IsAny({"Mul", "Div"})) {
      std::erase_if(inputs, [](Value input) { return input.element_count() == 1; });
      if (inputs.size() != 1) return false;
    } else if (!node.IsAny({"Reshape", "Cast", "Tanh"})) {
      return false;
    }
    value = inputs[0];
  }
  return true;
}

}  // namespace

Magnitudes::Magnitudes(Kernel& kernel)
    : largest_(kernel.code().Int(0, {ir::Scalar::kI32, kernel.LanesOf(ir::Scalar::kF32)})) {}

void Magnitudes::Note(Expr elements) const {
  largest_.Set(Max(Bitcast(Abs(elements), ir::Scalar::kI32), largest_.Get()));
}

Expr Magnitudes::AreOrdinary() const {
  return !Any(largest_.Get() > std::bit_cast<int32_t>(kLargestOrdinary));
}

std::optional<Mask> Mask::Find(const Region& region, const Attention& attention) {
  const auto [scores, softmax, mix] = attention;
  if (attention.weighting() == Attention::Weighting::kOther ||
      ComputedScalar(softmax.output()) != ir::Scalar::kF32 ||
      ComputedScalar(scores.output()) != ir::Scalar::kF32 ||
      ComputedScalar(mix.output()) != ir::Scalar::kF32)
    return std::nullopt;
  const std::unordered_set<Value> from_scores = Descendants(region, scores.output());
  Value unmasked = softmax.input(0);
  bool has_mask = false;
  for (Node node = unmasked.producer(); node.IsAny({"Add", "Sub", "Where", "Reshape"});
       node = unmasked.producer()) {
    std::vector<Value> inputs = node.inputs();
    std::erase_if(inputs, [&](Value input) { return !from_scores.contains(input); });
    if (inputs.size() != 1 || !IsFloat(inputs[0].element_type())) break;
    unmasked = inputs[0];
    has_mask |= !node.Is("Reshape");
  }
  if (!has_mask || !IsOnlyScaled(unmasked, scores.output())) return std::nullopt;
  return Mask(region, unmasked, softmax.input(0), mix.input(0));
}

Expr Mask::KeysInUse(Kernel& kernel, const MatMulOperands& mix, const Index& head, Expr first,
                     Expr rows) const {
  ir::Builder& code = kernel.code();
  const ir::Scalar scalar = ComputedScalar(masked_);
  const int lanes = kernel.LanesOf(scalar);
  const Expr all = kernel.Emit(mix.depth);
  Elements elements(kernel, *region_);
  elements.Supply(unmasked_, [&](const Point&) { return code.Constant(0, scalar); });

  const ir::Variable in_use(code.Int(0));
  const auto scan = [&](const Index& row) {
    const ir::Variable end(code.Int(0));
    const ir::Variable highest(code.Float(kHidden, {scalar, lanes}));
    kernel.VectorLoop(mix.depth, lanes, [&](const Index& key) {
      const Indices position = mix.Position(kernel, head, row, key);
      Expr bias =
          elements.At(masked_, {elements.Reshaped(position, weights_.shape(), masked_.shape())});
      bias = Splat(bias, lanes);
      if (kernel.tail_mask().present())
        bias = Select(kernel.tail_mask(), bias, Like(bias, kHidden));
      end.Set(
          Select(Any(!(bias <= kHidden)), kernel.indices().EmitFirstLane(key) + lanes, end.Get()));
      highest.Set(Max(bias, highest.Get()));
    });
    in_use.Set(Max(in_use.Get(), Select(Any(highest.Get() > kOrdinary), end.Get(), all)));
  };
  code.For(rows, [&](Expr local) {
    code.If(in_use.Get() < all,
            [&] { scan(kernel.indices().Below(first + local, kernel.Size(mix.rows))); });
  });
  return Min(in_use.Get(), all);
}

}  // namespace smelt::cpu
