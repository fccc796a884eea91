// Kernel IR to CUDA C++.
#pragma once

#include <string>

#include "smelt/kit/ir/ir.h"

namespace smelt::cuda {

// A gather of this many lanes expects each thread's to be neighbours in memory.
inline constexpr int kLanesOfRuns = 256;

// To follow prelude.cuh: a __global__ function that takes its closure, its number of tasks, the
// scratch memory if that is not shared, and its size for one warp.
std::string WriteSource(const ir::Function& kernel, bool fits_shared_memory);

}  // namespace smelt::cuda
