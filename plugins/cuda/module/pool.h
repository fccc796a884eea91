// Memory that runs take and give back in stream order, so that neither waits for the GPU.
#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

#include "plugins/cuda/module/driver.h"
#include "plugins/cuda/module/owned.h"

namespace smelt::cuda {

class Pool {
 public:
  explicit Pool(const Gpu& gpu);
  Pool(const Pool&) = delete;
  ~Pool();

  // For work that is queued on `stream` from here on. cuMemFreeAsync gives it back.
  void* AllocateOn(CUstream stream, int64_t bytes) const;

  // For any stream.
  void* AllocateOutput(int64_t bytes);
  // Calls nothing of the driver's. Work that reads the memory may still be queued, on any stream.
  void ReleaseOutput(void* memory);
  // For SmeltModule.copy_on_device.
  void CopyBlocks(char* to, int64_t to_stride, const char* from, int64_t from_stride, int64_t bytes,
                  int64_t count) const;

 private:
  void FreeReleased();

  const Driver& driver_ = Driver::Get();
  CUcontext context_;
  Owned<CUmemoryPool> pool_;
  Owned<CUstream> allocating_;
  Owned<CUstream> freeing_;
  Owned<CUevent> all_work_;
  std::mutex mutex_;
  std::vector<void*> released_;
};

}  // namespace smelt::cuda
