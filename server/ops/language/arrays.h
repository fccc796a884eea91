// What the kernels of the reference evaluator are made of. Data moves by element size, and
// arithmetic sees every float as a double and every integer as an int64_t, so few loops are
// compiled.
#ifndef SERVER_OPS_LANGUAGE_ARRAYS_H_
#define SERVER_OPS_LANGUAGE_ARRAYS_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "server/ops/language/expr.h"

namespace smelt::server::ops {

// Row-major, in elements.
Ints Strides(const Ints& shape);
// The strides that read a tensor of `shape` as one of a higher or equal rank.
Ints BroadcastStrides(const Ints& shape, int64_t rank);
// The product of the sizes from `begin` up to `end`.
int64_t Extent(const Ints& shape, int64_t begin, int64_t end);

// A run of up to a few thousand elements, and where it lies in each operand.
struct Run {
  int64_t length;
  Ints offsets;
  Ints steps;
};
// Walks `shape` in row-major order, with one list of strides for each operand.
void ForEachRun(const Ints& shape, const std::vector<Ints>& strides,
                const std::function<void(const Run&)>& visit);

// A tensor that is being filled.
class Output {
 public:
  Output(ElementType element, const Ints& shape);

  void Copy(int64_t offset, const Tensor& from, int64_t from_offset, int64_t count);
  void Store(int64_t offset, std::span<const double> values);
  void Store(int64_t offset, std::span<const int64_t> values);
  // Copies a block of `shape`; each side is an offset and strides.
  void CopyBlock(const Ints& shape, int64_t offset, const Ints& strides, const Tensor& from,
                 int64_t from_offset, const Ints& from_strides);

  const Tensor& tensor() const { return tensor_; }

 private:
  Tensor tensor_;
  std::byte* data_;
  int64_t width_;
};

// `T` is double or int64_t.
template <typename T>
std::vector<T> Load(const Tensor& tensor, int64_t offset, int64_t count);

// out[i] = x[offset + i . strides]
Tensor Strided(const Tensor& x, const Ints& shape, const Ints& strides, int64_t offset = 0);
Tensor Transposed(const Tensor& x, const Ints& perm);
Tensor Concatenated(std::span<const Tensor> parts, int64_t axis);
// `pads` as ONNX lays them out; negative ones crop.
Tensor Padded(const Tensor& x, const Ints& pads, const Tensor& value);
// [N,C,D...] as [N,C,O...,K...], where `shape` is the latter.
Tensor Windowed(const Tensor& x, const Ints& shape, const Ints& strides, const Ints& dilations);
// `shape` is that of the result; the axes before the last two broadcast.
Tensor MatrixProduct(const Tensor& a, const Tensor& b, const Ints& shape);

}  // namespace smelt::server::ops

#endif  // SERVER_OPS_LANGUAGE_ARRAYS_H_
