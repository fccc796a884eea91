// A launch of a kernel, with its own copy of the arguments.
#pragma once

#include <cstdint>
#include <vector>

#include "plugins/cuda/module/driver.h"

namespace smelt::cuda {

struct KernelLaunch {
  // The driver has read the arguments by the time that `use` returns.
  template <typename Use>
  void AsNode(const Use& use) const {
    const void* arguments[] = {closure.data(), &tasks, static_cast<const void*>(&global_scratch),
                               &scratch_bytes};
    use(CUDA_KERNEL_NODE_PARAMS{.func = function,
                                .gridDimX = blocks,
                                .gridDimY = 1,
                                .gridDimZ = 1,
                                .blockDimX = threads,
                                .blockDimY = 1,
                                .blockDimZ = 1,
                                .sharedMemBytes = shared_bytes,
                                .kernelParams = const_cast<void**>(arguments)});
  }

  void Run(CUstream stream) const {
    AsNode([&](const CUDA_KERNEL_NODE_PARAMS& node) {
      Driver::Get().cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared_bytes, stream,
                                   node.kernelParams, nullptr);
    });
  }

  // After `before`, unless that is null.
  CUgraphNode AddTo(CUgraph graph, CUgraphNode before) const {
    CUgraphNode added = nullptr;
    AsNode([&](const CUDA_KERNEL_NODE_PARAMS& node) {
      Driver::Get().cuGraphAddKernelNode(&added, graph, before == nullptr ? nullptr : &before,
                                         before == nullptr ? 0 : 1, &node);
    });
    return added;
  }

  bool operator==(const KernelLaunch&) const = default;

  CUfunction function;
  unsigned blocks;
  unsigned threads;
  unsigned shared_bytes;
  std::vector<int64_t> closure;  // Never empty.
  int64_t tasks;
  void* global_scratch;
  int64_t scratch_bytes;
};

}  // namespace smelt::cuda
