#include "sdk/runtime/tensor.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "sdk/runtime/bundle.h"
#include "sdk/runtime/failure.h"
#include "sdk/runtime/inputs.h"

namespace smelt::runtime {
namespace {

constexpr size_t kPieceBytes = 64 << 10;

// Blocks of bytes at a stride, each cut into pieces for the threads.
struct Copy {
  static void Run(const void* self, int64_t begin, int64_t end, void*) {
    const Copy& copy = *static_cast<const Copy*>(self);
    for (int64_t task = begin; task < end; ++task) {
      const size_t block = task / copy.pieces, start = task % copy.pieces * kPieceBytes;
      std::memcpy(copy.to + block * copy.to_stride + start,
                  copy.from + block * copy.from_stride + start,
                  std::min(kPieceBytes, copy.bytes - start));
    }
  }

  const std::byte* from;
  std::byte* to;
  size_t from_stride;
  size_t to_stride;
  size_t bytes;
  size_t pieces;
};

}  // namespace

std::shared_ptr<void> Shared(Buffer buffer) {
  const auto owner = std::make_shared<Buffer>(std::move(buffer));
  return {owner, owner->data()};
}

std::shared_ptr<void> AllocateOnDevice(const std::shared_ptr<const Bundle>& bundle, size_t bytes) {
  void* memory = nullptr;
  const SmeltModuleError error =
      bundle->module().allocate_on_device(bundle->state(), bytes, &memory);
  if (error != nullptr) throw Failure(SMELT_RT_OUT_OF_RESOURCES, error);
  return {memory,
          [bundle](void* unused) { bundle->module().release_on_device(bundle->state(), unused); }};
}

Tensor Tensor::Zeros(DLDataType type, std::vector<int64_t> shape) {
  const size_t bytes = DenseBytes(type, shape);
  Tensor tensor{type, std::move(shape), Shared(Buffer::Allocate(bytes))};
  std::memset(tensor.memory.get(), 0, bytes);
  return tensor;
}

Tensor Tensor::Adopt(DLManagedTensorVersioned* output) {
  const std::shared_ptr<DLManagedTensorVersioned> owner(output, output->deleter);
  const DLTensor& own = output->dl_tensor;
  return {own.dtype, {own.shape, own.shape + own.ndim}, {owner, own.data}};
}

size_t Tensor::BytesFor(int64_t along, int64_t rows) const {
  std::vector<int64_t> sizes = shape;
  sizes[along] = rows;
  return DenseBytes(type, sizes);
}

DLTensor Tensor::View() const {
  return {memory.get(),
          {device ? device->device_type() : kDLCPU, 0},
          static_cast<int32_t>(shape.size()),
          type,
          const_cast<int64_t*>(shape.data())};
}

void CopyRows(const Tensor& from, const Tensor& to, int64_t axis, ThreadPool* pool,
              void* const* scratch) {
  const size_t row = DenseBytes(from.type, std::span(from.shape).subspan(axis + 1));
  const auto stride = [&](const Tensor& tensor) {
    return row * (tensor.has_room() ? tensor.capacity : tensor.shape[axis]);
  };
  const size_t bytes = row * std::min(from.shape[axis], to.shape[axis]);
  const Copy copy{static_cast<const std::byte*>(from.memory.get()),
                  static_cast<std::byte*>(to.memory.get()),
                  stride(from),
                  stride(to),
                  bytes,
                  (bytes + kPieceBytes - 1) / kPieceBytes};
  int64_t blocks = 1;
  for (int64_t outer = 0; outer < axis; ++outer) blocks *= from.shape[outer];
  if (const Bundle* device = (from.device ? from : to).device.get()) {
    const SmeltModuleError error = device->module().copy_on_device(
        device->state(), copy.to, copy.to_stride, copy.from, copy.from_stride, bytes, blocks);
    if (error != nullptr) throw Failure(SMELT_RT_RUN_FAILED, error);
    return;
  }
  const int64_t tasks = blocks * static_cast<int64_t>(copy.pieces);
  if (pool == nullptr || blocks * bytes < kPieceBytes) return Copy::Run(&copy, 0, tasks, nullptr);
  pool->ParallelFor(Copy::Run, &copy, tasks, scratch);
}

}  // namespace smelt::runtime
