// MatMul and Conv as generated kernels, with any fused prologue and epilogue.

#include <algorithm>

#include "plugins/cuda/compiler/kernels/templates.h"
#include "plugins/cuda/compiler/kernels/tile.h"
#include "plugins/cuda/compiler/kernels/weights.h"
#include "smelt/kit/nests.h"
#include "smelt/kit/products/conv.h"
#include "smelt/kit/products/matmul.h"

namespace smelt::cuda {
namespace {

using namespace kit;  // NOLINT(google-build-using-namespace)

constexpr int kMostRows = 8;
// About eight for each multiprocessor of a large GPU. With fewer, narrower tiles do better.
constexpr int64_t kEnoughWarps = 1024;

}  // namespace

Step ProductStep(const char* kind, const Region& region, const Operands& operands,
                 const Layout& layout, TileLimits limits) {
  Kernel kernel(kWarp);
  Elements elements(kernel, region);
  const auto rows = static_cast<int>(
      std::clamp<int64_t>(Typical(operands.rows), 1, limits.rows > 0 ? limits.rows : kMostRows));
  int lanes = kernel.LanesOf(ComputedScalar(operands.product));
  if (limits.columns > 0) lanes = std::min(lanes, limits.columns);
  while (limits.columns == 0 && lanes > kWarpThreads &&
         Typical(Product(operands.product.shape())) < kEnoughWarps * rows * lanes)
    lanes /= 2;

  const Tile tile(elements, operands, rows, lanes);
  tile.ForEachTask(layout, [&](const Tile::Task& task) {
    return [&](const Index& column) { return tile.Multiply(task.matrix, task.rows, column); };
  });
  Step step{.kind = kind, .flops = operands.flops(), .layout = layout};
  step.launches.push_back(kernel.Finish().value());
  return step;
}

Step MatMulStep(const Region& region, Node matmul, TileLimits tile) {
  const Layout layout = RowMajor(region.result().rank());
  if (!CodedWeights::AreIn(matmul))
    return ProductStep("matmul", region, MatMulOperands(region, matmul, true), layout, tile);
  const CodedWeights operands(region, matmul);
  Step step = ProductStep("matmul", region, operands, layout, tile);
  AddFewRowsVariant(region, operands, step);
  return step;
}

Step ConvStep(const Region& region, Node conv, TileLimits tile) {
  if (IsDepthwise(conv)) {
    Step step = NestStep(region, kWarp);
    step.kind = "depthwise";
    return step;
  }
  const int64_t rank = region.result().rank();
  return ProductStep("conv", region, ConvOperands(region, conv, WithInnermost(rank - 1, 0)),
                     region.WantedLayout().value_or(ChannelsLast(rank)), tile);
}

}  // namespace smelt::cuda
