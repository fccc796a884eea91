// Modules, and launches of their kernels block by block.

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "tests/plugins/cuda/emulator/emulator.h"
#include "tests/plugins/cuda/emulator/thread.h"

constexpr size_t kSharedBytes = 48 << 10;
constexpr size_t kWatchedBytes = 1024;  // Past the end of what a block was given.
alignas(16) unsigned char shared_scratch[kSharedBytes + kWatchedBytes];

namespace emulator {
namespace {

void RunGrid(unsigned blocks, unsigned threads, unsigned shared_bytes,
             const std::function<void()>& thread) {
  constexpr unsigned char kNan = 0xff;
  gridDim.x = blocks;
  blockDim.x = threads;
  for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
    std::memset(shared_scratch, kNan, shared_bytes + kWatchedBytes);
    for (unsigned first = 0; first < threads; first += 32) RunWarp(first, thread);
    const unsigned char* end = shared_scratch + shared_bytes;
    Require(std::count(end, end + kWatchedBytes, kNan) == kWatchedBytes,
            "a block overruns its shared memory");
  }
}

}  // namespace

std::function<void()> KernelWork(const CUDA_KERNEL_NODE_PARAMS& launch) {
  const unsigned threads = launch.blockDimX;
  if (launch.gridDimX == 0 || threads == 0 || threads % 32 != 0 || threads > 128 ||
      launch.sharedMemBytes > kSharedBytes)
    return nullptr;
  void** arguments = launch.kernelParams;
  const auto* kernel = reinterpret_cast<const EmulatedKernel*>(launch.func);
  const auto* words = static_cast<const char*>(arguments[0]);
  const std::function<void()> thread =
      [kernel, closure = std::vector<char>(words, words + kernel->closure_bytes),
       tasks = *static_cast<long long*>(arguments[1]), scratch = *static_cast<char**>(arguments[2]),
       bytes = *static_cast<long long*>(arguments[3])] {
        kernel->run(closure.data(), tasks, scratch, bytes);
      };
  return [=] { RunGrid(launch.gridDimX, threads, launch.sharedMemBytes, thread); };
}

extern "C" {

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  RequireContext();
  const auto* text = static_cast<const char*>(image);
  const bool is_cubin = std::strncmp(text, "\177ELF", 4) == 0;
  if (!is_cubin && std::strstr(text, ".target sm_") == nullptr) return CUDA_ERROR_INVALID_IMAGE;
  Count(is_cubin ? "cubins" : "ptx");
  Count("handles");
  *module = static_cast<CUmodule>(dlopen(std::getenv("EMULATED_KERNELS"), RTLD_NOW));
  Require(*module != nullptr, dlerror());
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  RequireContext();
  Count("handles", -1);
  dlclose(module);
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  *function = static_cast<CUfunction>(dlsym(module, (std::string(name) + "_emulated").c_str()));
  return *function == nullptr ? CUDA_ERROR_NOT_FOUND : CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned, unsigned, unsigned threads,
                        unsigned, unsigned, unsigned shared_bytes, CUstream stream,
                        void** arguments, void**) {
  std::function<void()> work = KernelWork({.func = function,
                                           .gridDimX = blocks,
                                           .blockDimX = threads,
                                           .sharedMemBytes = shared_bytes,
                                           .kernelParams = arguments});
  if (!work) return CUDA_ERROR_INVALID_VALUE;
  Count("launches");
  Count("warps", blocks * threads / 32);
  Enqueue(stream, std::move(work));
  return CUDA_SUCCESS;
}

}  // extern "C"
}  // namespace emulator
