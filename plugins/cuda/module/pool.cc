#include "plugins/cuda/module/pool.h"

#include <algorithm>
#include <limits>

namespace smelt::cuda {

Pool::Pool(const Gpu& gpu)
    : context_(gpu.context()),
      allocating_(Make(driver_.cuStreamCreate, driver_.cuStreamDestroy, CU_STREAM_NON_BLOCKING)),
      freeing_(Make(driver_.cuStreamCreate, driver_.cuStreamDestroy, CU_STREAM_NON_BLOCKING)),
      all_work_(Make(driver_.cuEventCreate, driver_.cuEventDestroy, CU_EVENT_DISABLE_TIMING)) {
  const CUmemPoolProps properties{.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu.device()}};
  pool_ = Make(driver_.cuMemPoolCreate, driver_.cuMemPoolDestroy, &properties);
  // By default a pool hands all its unused memory back whenever a stream is waited for.
  cuuint64_t kept = std::numeric_limits<cuuint64_t>::max();
  driver_.cuMemPoolSetAttribute(pool_.get(), CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept);
}

Pool::~Pool() {
  FreeReleased();
  driver_.cuStreamSynchronize.unchecked(freeing_.get());
}

void* Pool::AllocateOn(CUstream stream, int64_t bytes) const {
  CUdeviceptr address = 0;
  driver_.cuMemAllocFromPoolAsync(&address, std::max<int64_t>(bytes, 1), pool_.get(), stream);
  return Pointer(address);
}

void* Pool::AllocateOutput(int64_t bytes) {
  FreeReleased();
  void* memory = AllocateOn(allocating_.get(), bytes);
  driver_.cuStreamSynchronize(allocating_.get());  // Which waits for no run.
  return memory;
}

void Pool::ReleaseOutput(void* memory) {
  const std::scoped_lock lock(mutex_);
  released_.push_back(memory);
}

// One by one, as the driver's copy in two dimensions may refuse strides that it did not choose.
void Pool::CopyBlocks(char* to, int64_t to_stride, const char* from, int64_t from_stride,
                      int64_t bytes, int64_t count) const {
  for (int64_t i = 0; i < count && bytes > 0; ++i) {
    driver_.cuMemcpyAsync(Address(to + i * to_stride), Address(from + i * from_stride), bytes,
                          allocating_.get());
  }
  driver_.cuStreamSynchronize(allocating_.get());
}

// Behind all the work of the context. If that cannot be marked now, they wait for the next time.
void Pool::FreeReleased() {
  const std::scoped_lock lock(mutex_);
  if (released_.empty() ||
      driver_.cuCtxRecordEvent.unchecked(context_, all_work_.get()) != CUDA_SUCCESS ||
      driver_.cuStreamWaitEvent.unchecked(freeing_.get(), all_work_.get(), 0) != CUDA_SUCCESS) {
    return;
  }
  for (void* memory : released_) driver_.cuMemFreeAsync.unchecked(Address(memory), freeing_.get());
  released_.clear();
}

}  // namespace smelt::cuda
