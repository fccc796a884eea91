// How the CUDA backend computes the regions that have a matrix product.
#pragma once

#include <optional>

#include "plugins/codegen/kernel/launch.h"
#include "plugins/codegen/region.h"
#include "plugins/cuda/module/calls.h"

namespace smelt::cuda {

using codegen::Region;
using codegen::Step;

// Sixteen bytes for each thread, which is the widest access.
inline constexpr ir::Vectors kWarp(16 * kWarpThreads, kWarpThreads);

Step MatMulStep(const Region& region, Node matmul);
Step ConvStep(const Region& region, Node conv);
Step AttentionStep(const Region& region, Node scores, Node mix);

// For a region that the pass call-nvidia-libraries made, if its tensors lie as the library needs.
std::optional<Step> LibraryStep(const Region& region);

}  // namespace smelt::cuda
