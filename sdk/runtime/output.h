// A result that is handed to the caller as a DLPack tensor, and may outlive its context.
#ifndef SMELT_SDK_RUNTIME_OUTPUT_H_
#define SMELT_SDK_RUNTIME_OUTPUT_H_

#include <dlpack/dlpack.h>

#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace smelt::runtime {

class Output {
 public:
  Output(DLDataType type, std::span<const int64_t> shape, DLDeviceType place,
         std::shared_ptr<void> memory)
      : shape_(shape.begin(), shape.end()), strides_(shape.size(), 1), memory_(std::move(memory)) {
    for (size_t axis = shape.size(); axis > 1; --axis) {
      strides_[axis - 2] = strides_[axis - 1] * shape[axis - 1];
    }
    tensor_ = {
        .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
        .manager_ctx = this,
        .deleter = [](DLManagedTensorVersioned* t) { delete static_cast<Output*>(t->manager_ctx); },
        .dl_tensor = {.data = memory_.get(),
                      .device = {place, 0},
                      .ndim = static_cast<int32_t>(shape.size()),
                      .dtype = type,
                      .shape = shape_.data(),
                      .strides = strides_.data()},
    };
  }

  void* data() const { return memory_.get(); }

  std::unique_ptr<Output> Share() const {
    const DLTensor& own = tensor_.dl_tensor;
    return std::make_unique<Output>(own.dtype, shape_, own.device.device_type, memory_);
  }

  // The tensor's deleter owns the output from here on.
  static DLManagedTensorVersioned* Release(std::unique_ptr<Output> output) {
    return &output.release()->tensor_;
  }

 private:
  std::vector<int64_t> shape_;
  std::vector<int64_t> strides_;
  std::shared_ptr<void> memory_;
  DLManagedTensorVersioned tensor_;
};

}  // namespace smelt::runtime

#endif  // SMELT_SDK_RUNTIME_OUTPUT_H_
