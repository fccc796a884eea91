// NVIDIA's driver, the first GPU that it shows, and memory on that.
#pragma once

#include <cuda.h>

#include <bit>
#include <cstdint>
#include <memory>
#include <string>

#include "plugins/cuda/module/library.h"

namespace smelt::cuda {

struct Driver {
  // Throws if there is no driver.
  static const Driver& Get();
  static std::string Explain(CUresult status);

  const Library library{"libcuda.so.1", "no NVIDIA driver is installed"};
  const decltype(&::cuGetErrorString) error_text = SMELT_CUDA_FIND(cuGetErrorString);
  SMELT_CUDA_FUNCTION(cuInit);
  SMELT_CUDA_FUNCTION(cuDriverGetVersion);
  SMELT_CUDA_FUNCTION(cuDeviceGet);
  SMELT_CUDA_FUNCTION(cuDeviceGetAttribute);
  SMELT_CUDA_FUNCTION(cuDevicePrimaryCtxRetain);
  SMELT_CUDA_FUNCTION(cuDevicePrimaryCtxRelease);
  SMELT_CUDA_FUNCTION(cuCtxPushCurrent);
  SMELT_CUDA_FUNCTION(cuCtxPopCurrent);
  SMELT_CUDA_FUNCTION(cuCtxRecordEvent);
  SMELT_CUDA_FUNCTION(cuModuleLoadData);
  SMELT_CUDA_FUNCTION(cuModuleUnload);
  SMELT_CUDA_FUNCTION(cuModuleGetFunction);
  SMELT_CUDA_FUNCTION(cuLaunchKernel);
  SMELT_CUDA_FUNCTION(cuMemAlloc);
  SMELT_CUDA_FUNCTION(cuMemFree);
  SMELT_CUDA_FUNCTION(cuMemAllocHost);
  SMELT_CUDA_FUNCTION(cuMemFreeHost);
  SMELT_CUDA_FUNCTION(cuMemPoolCreate);
  SMELT_CUDA_FUNCTION(cuMemPoolDestroy);
  SMELT_CUDA_FUNCTION(cuMemPoolSetAttribute);
  SMELT_CUDA_FUNCTION(cuMemAllocFromPoolAsync);
  SMELT_CUDA_FUNCTION(cuMemFreeAsync);
  SMELT_CUDA_FUNCTION(cuMemcpyAsync);
  SMELT_CUDA_FUNCTION(cuMemsetD8Async);
  SMELT_CUDA_FUNCTION(cuStreamCreate);
  SMELT_CUDA_FUNCTION(cuStreamDestroy);
  SMELT_CUDA_FUNCTION(cuStreamSynchronize);
  SMELT_CUDA_FUNCTION(cuStreamWaitEvent);
  SMELT_CUDA_FUNCTION(cuStreamBeginCapture);
  SMELT_CUDA_FUNCTION(cuStreamEndCapture);
  SMELT_CUDA_FUNCTION(cuEventCreate);
  SMELT_CUDA_FUNCTION(cuEventDestroy);
  SMELT_CUDA_FUNCTION(cuEventRecord);
  SMELT_CUDA_FUNCTION(cuGraphCreate);
  SMELT_CUDA_FUNCTION(cuGraphAddKernelNode);
  SMELT_CUDA_FUNCTION(cuGraphInstantiate);
  SMELT_CUDA_FUNCTION(cuGraphDestroy);
  SMELT_CUDA_FUNCTION(cuGraphLaunch);
  SMELT_CUDA_FUNCTION(cuGraphExecKernelNodeSetParams);
  SMELT_CUDA_FUNCTION(cuGraphExecDestroy);
};

// The primary context, which is the one that other libraries in the process use too.
class Gpu {
 public:
  Gpu();
  Gpu(const Gpu&) = delete;
  ~Gpu();

  CUdevice device() const { return device_; }
  CUcontext context() const { return context_; }
  int driver_version() const { return driver_version_; }  // As CUDA_VERSION counts.
  int Attribute(CUdevice_attribute attribute) const;

  // Every other call to the driver needs one of these on its thread.
  class Current {
   public:
    explicit Current(const Gpu& gpu) { Driver::Get().cuCtxPushCurrent(gpu.context_); }
    Current(const Current&) = delete;
    ~Current() { Driver::Get().cuCtxPopCurrent.unchecked(nullptr); }
  };

 private:
  int driver_version_ = 0;
  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
};

// With unified addressing, the driver tells the GPU's pointers from the host's by their values.
inline CUdeviceptr Address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }
inline void* Pointer(CUdeviceptr address) { return std::bit_cast<void*>(address); }

struct FreeOnGpu {
  void operator()(void* memory) const { Driver::Get().cuMemFree.unchecked(Address(memory)); }
};
using GpuMemory = std::unique_ptr<void, FreeOnGpu>;

// Never null, even for no bytes.
GpuMemory AllocateOnGpu(int64_t bytes);

// For what costs speed but no result, where a run has nothing else to tell it through.
void Warn(const std::string& message);

}  // namespace smelt::cuda
