// How the CUDA backend computes the regions that have a matrix product.
#pragma once

#include <optional>

#include "plugins/cuda/module/calls.h"
#include "smelt/kit/kernel/launch.h"
#include "smelt/kit/products/operands.h"
#include "smelt/kit/region.h"

namespace smelt::cuda {

using kit::Region;
using kit::Step;

// Sixteen bytes for each thread, which is the widest access.
inline constexpr ir::Vectors kWarp(16 * kWarpThreads, kWarpThreads);

// The most that a warp's tile may have. With 0, the template chooses.
struct TileLimits {
  int rows = 0;
  int columns = 0;
};

struct Machine {
  int architecture;  // 90 for sm_90
  bool may_round;    // f32 operands, to TF32
  TileLimits tile;
};

// Up to here, a product's time is that of reading its weights.
inline constexpr int64_t kFewRows = 4;

Step ProductStep(const char* kind, const Region& region, const kit::Operands& operands,
                 const kit::Layout& layout, TileLimits tile = {});
Step MatMulStep(const Region& region, Node matmul, TileLimits tile);
Step ConvStep(const Region& region, Node conv, TileLimits tile);
Step AttentionStep(const Region& region, const kit::Attention& attention, TileLimits tile);
// None where the types, the sizes of a head or the GPU do not suit.
std::optional<Step> TensorCoreAttentionStep(const Region& region, const kit::Attention& attention,
                                            const Machine& machine);

// For weights that have the depth innermost.
kit::Launch FewRowsLaunch(const Region& region, const kit::Operands& operands);
void AddFewRowsVariant(const Region& region, const kit::Operands& operands, Step& step);

// For a region that the pass call-nvidia-libraries made, if its tensors lie as the library needs.
// After the call comes a generated kernel, for when the library refuses.
std::optional<Step> LibraryStep(const Region& region);

}  // namespace smelt::cuda
