// A tensor that the runtime keeps between runs, perhaps with room to grow along one axis.
#ifndef SMELT_SDK_RUNTIME_TENSOR_H_
#define SMELT_SDK_RUNTIME_TENSOR_H_

#include <dlpack/dlpack.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "sdk/runtime/memory.h"
#include "sdk/runtime/thread_pool.h"

namespace smelt::runtime {

class Bundle;

struct Tensor {
  static Tensor Zeros(DLDataType type, std::vector<int64_t> shape);
  // Takes over an output.
  static Tensor Adopt(DLManagedTensorVersioned* output);

  explicit operator bool() const { return memory != nullptr; }
  bool has_room() const { return axis >= 0; }
  // The bytes that it would take with this capacity.
  size_t BytesFor(int64_t along, int64_t rows) const;
  // As if it were dense. It refers to this object.
  DLTensor View() const;

  DLDataType type{};
  std::vector<int64_t> shape;
  std::shared_ptr<void> memory;
  // With room, it lies as if this axis were `capacity` long, and is written in place. Without, it
  // is dense and never changes, so copies may share it.
  int64_t axis = -1;
  int64_t capacity = 0;
  std::shared_ptr<const Bundle> device;  // whose memory it is in; null for the processor's
};

std::shared_ptr<void> Shared(Buffer buffer);
// It keeps the bundle loaded.
std::shared_ptr<void> AllocateOnDevice(const std::shared_ptr<const Bundle>& bundle, size_t bytes);

// Copies the first rows along `axis` that both have. They agree in all other sizes.
void CopyRows(const Tensor& from, const Tensor& to, int64_t axis, ThreadPool* pool = nullptr,
              void* const* scratch = nullptr);

}  // namespace smelt::runtime

#endif  // SMELT_SDK_RUNTIME_TENSOR_H_
