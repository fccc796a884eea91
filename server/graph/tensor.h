#ifndef SERVER_GRAPH_TENSOR_H_
#define SERVER_GRAPH_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/graph/element_type.h"

namespace smelt::server {

// The product of `shape`; none if a size is negative or the tensor could not be addressed.
std::optional<int64_t> ElementCount(std::span<const int64_t> shape);

// An immutable, dense, row-major array. Copies are cheap and share the data.
class Tensor {
 public:
  using Recipe = std::function<absl::StatusOr<Tensor>()>;

  // Of undefined type, with no data.
  Tensor() = default;

  // `bytes` may be unaligned, and stays valid while `owner` lives.
  static Tensor View(ElementType type, std::vector<int64_t> shape, std::span<const std::byte> bytes,
                     std::shared_ptr<const void> owner);
  static Tensor Copy(ElementType type, std::vector<int64_t> shape, const void* data);
  // Uninitialized, 64-byte aligned memory, for the caller to fill through `*data` before sharing.
  static Tensor Allocate(ElementType type, std::vector<int64_t> shape, void** data);
  static Tensor Strings(std::vector<int64_t> shape, std::vector<std::string> strings);
  // Holds no memory until it is read.
  static Tensor Lazy(ElementType type, std::vector<int64_t> shape, Recipe recipe);

  template <typename T>
  static Tensor Of(std::vector<int64_t> shape, const std::vector<T>& values) {
    return Copy(kElementTypeOf<T>, std::move(shape), values.data());
  }
  template <typename T>
  static Tensor Scalar(T value) {
    return Copy(kElementTypeOf<T>, {}, &value);
  }
  // A vector of int64.
  static Tensor Ints(std::span<const int64_t> values);
  // Values converted to a plain type; floats round to nearest even.
  static Tensor FromInts(ElementType type, std::vector<int64_t> shape,
                         std::span<const int64_t> values);
  static Tensor FromDoubles(ElementType type, std::vector<int64_t> shape,
                            std::span<const double> values);

  ElementType type() const { return type_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  int64_t rank() const { return static_cast<int64_t>(shape_.size()); }
  int64_t size() const { return size_; }
  int64_t byte_size() const { return ByteSize(type_, size_); }

  bool is_lazy() const;
  // This tensor, or the result of its recipe, whose memory lasts only as long as that result.
  absl::StatusOr<Tensor> Load() const;
  // Like Load, and copies the data if it is not aligned to its element.
  absl::StatusOr<Tensor> LoadAligned() const;

  // Perhaps unaligned. On a lazy tensor the readers below keep the recipe's result for good, and
  // end the process if it fails: where the tensor may be large, call Load first.
  std::span<const std::byte> bytes() const;
  std::span<const std::string> strings() const;
  // Elements of a plain type, converted.
  int64_t IntAt(int64_t index) const;
  double DoubleAt(int64_t index) const;
  std::vector<int64_t> ToInts() const;
  std::vector<double> ToDoubles() const;

  // The same data under a shape with as many elements.
  Tensor Reshaped(std::vector<int64_t> shape) const;

  // The same type, shape and bits.
  friend bool operator==(const Tensor& a, const Tensor& b);

 private:
  struct Storage;
  Tensor(ElementType type, std::vector<int64_t> shape, std::shared_ptr<Storage> storage);

  ElementType type_ = ElementType::kUndefined;
  std::vector<int64_t> shape_;
  int64_t size_ = 0;
  std::shared_ptr<Storage> storage_;
};

}  // namespace smelt::server

#endif  // SERVER_GRAPH_TENSOR_H_
