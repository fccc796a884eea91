#include "plugins/cuda/compiler/kernels/tensor_core.h"

#include "plugins/cuda/module/calls.h"

namespace smelt::cuda {

using ir::Expr;

std::optional<TensorCore> TensorCore::For(ElementType operands, bool may_round) {
  if (operands == ElementType::kF16) return TensorCore("F16", 2);
  if (operands == ElementType::kBF16) return TensorCore("BF16", 2);
  if (operands == ElementType::kF32 && may_round) return TensorCore("TF32", 1);
  return std::nullopt;
}

TensorCore::Sums TensorCore::Multiply(Elements upper, Elements lower, Elements right,
                                      Sums sums) const {
  const size_t size = in_register_;
  for (size_t first = 0; first < right.size(); first += 2 * size) {
    const auto packed = [&](Elements elements, size_t number) {
      const Elements own = elements.subspan(first + number * size, size);
      return ir::Intrinsic("Pack" + name_, {ir::Scalar::kU32, kWarpThreads},
                           {own.begin(), own.end()});
    };
    const Expr all = ir::Intrinsic(
        "Multiply" + name_, {ir::Scalar::kF32, 4 * kWarpThreads},
        {packed(upper, 0), packed(lower, 0), packed(upper, 1), packed(lower, 1), packed(right, 0),
         packed(right, 1), sums[0][0], sums[0][1], sums[1][0], sums[1][1]});
    for (int i = 0; i < 4; ++i) sums[i / 2][i % 2] = LaneOfThreads(all, i);
  }
  return sums;
}

Expr LaneOfThreads(Expr vector, int number) {
  std::vector<int> picks(kWarpThreads);
  for (int thread = 0; thread < kWarpThreads; ++thread)
    picks[thread] = thread * (vector.lanes() / kWarpThreads) + number;
  return Shuffle(vector, vector, picks);
}

}  // namespace smelt::cuda
