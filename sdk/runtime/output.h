// A result that is handed to the caller as a DLPack tensor, and may outlive its context.
#ifndef SMELT_SDK_RUNTIME_OUTPUT_H_
#define SMELT_SDK_RUNTIME_OUTPUT_H_

#include <dlpack/dlpack.h>

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "sdk/runtime/memory.h"

namespace smelt::runtime {

class Output {
 public:
  // `buffer` goes back to `cache` in the end, if that still exists.
  Output(DLDataType type, std::span<const int64_t> shape, Buffer buffer,
         std::weak_ptr<BufferCache> cache)
      : shape_(shape.begin(), shape.end()),
        strides_(shape.size(), 1),
        buffer_(std::move(buffer)),
        cache_(std::move(cache)) {
    for (size_t axis = shape.size(); axis > 1; --axis) {
      strides_[axis - 2] = strides_[axis - 1] * shape[axis - 1];
    }
    tensor_ = {
        .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
        .manager_ctx = this,
        .deleter = [](DLManagedTensorVersioned* t) { delete static_cast<Output*>(t->manager_ctx); },
        .dl_tensor = {.data = buffer_.data(),
                      .device = {kDLCPU, 0},
                      .ndim = static_cast<int32_t>(shape.size()),
                      .dtype = type,
                      .shape = shape_.data(),
                      .strides = strides_.data()},
    };
  }

  ~Output() {
    if (const std::shared_ptr<BufferCache> cache = cache_.lock()) cache->Return(std::move(buffer_));
  }

  void* data() const { return buffer_.data(); }

  // The tensor's deleter owns the output from here on.
  static DLManagedTensorVersioned* Release(std::unique_ptr<Output> output) {
    return &output.release()->tensor_;
  }

 private:
  std::vector<int64_t> shape_;
  std::vector<int64_t> strides_;
  Buffer buffer_;
  std::weak_ptr<BufferCache> cache_;
  DLManagedTensorVersioned tensor_;
};

}  // namespace smelt::runtime

#endif  // SMELT_SDK_RUNTIME_OUTPUT_H_
