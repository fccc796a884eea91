#include "server/graph/tensor.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <new>
#include <type_traits>

#include "absl/status/status_macros.h"

namespace smelt::server {
namespace {

constexpr std::align_val_t kAlignment{64};

struct Bfloat16 {
  explicit Bfloat16(double value) {
    const auto wide = std::bit_cast<uint32_t>(static_cast<float>(value));
    bits = std::isnan(value) ? 0x7fc0 : (wide + 0x7fff + ((wide >> 16) & 1)) >> 16;
  }
  Bfloat16() = default;
  explicit operator double() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
  uint16_t bits;
};

// Calls `visit` with a value of the C++ type that stores a plain element.
template <typename Visitor>
auto WithStorageType(ElementType type, Visitor visit) {
  // NOLINTBEGIN(bugprone-branch-clone): the branches differ in type.
  switch (type) {
    case ElementType::kFloat16:
      return visit(_Float16{});
    case ElementType::kBfloat16:
      return visit(Bfloat16{});
    case ElementType::kFloat32:
      return visit(float{});
    case ElementType::kFloat64:
      return visit(double{});
    case ElementType::kInt8:
      return visit(int8_t{});
    case ElementType::kInt16:
      return visit(int16_t{});
    case ElementType::kInt32:
      return visit(int32_t{});
    case ElementType::kInt64:
      return visit(int64_t{});
    case ElementType::kUint16:
      return visit(uint16_t{});
    case ElementType::kUint32:
      return visit(uint32_t{});
    case ElementType::kUint64:
      return visit(uint64_t{});
    default:
      return visit(uint8_t{});
  }
  // NOLINTEND(bugprone-branch-clone)
}

template <typename To, typename From>
To Convert(From value) {
  if constexpr (std::is_integral_v<To> && std::is_integral_v<From>) {
    return static_cast<To>(value);
  } else if constexpr (std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    const auto wide = static_cast<double>(value);
    if (std::isnan(wide)) return 0;
    if (wide >= static_cast<double>(Limits::max())) return Limits::max();
    return wide <= static_cast<double>(Limits::min()) ? Limits::min() : static_cast<To>(wide);
  } else {
    return static_cast<To>(static_cast<double>(value));
  }
}

template <typename To>
void Read(const Tensor& tensor, int64_t first, std::span<To> values) {
  if (!IsPlain(tensor.type())) return;
  const std::byte* bytes = tensor.bytes().data();
  WithStorageType(tensor.type(), [&](auto element) {
    for (size_t i = 0; i < values.size(); ++i) {
      std::memcpy(&element, bytes + (first + i) * sizeof(element), sizeof(element));
      values[i] = Convert<To>(element);
    }
  });
}

template <typename From>
Tensor Write(ElementType type, std::vector<int64_t> shape, std::span<const From> values) {
  void* data = nullptr;
  Tensor tensor = Tensor::Allocate(type, std::move(shape), &data);
  WithStorageType(type, [&]<typename T>(T) {
    std::ranges::transform(values, static_cast<T*>(data), [type](From value) {
      return Convert<T>(type == ElementType::kBool ? From(value != 0) : value);
    });
  });
  return tensor;
}

}  // namespace

struct Tensor::Storage {
  // The storage that has the data, which is this one unless it is lazy.
  const Storage& Pin(const Tensor& tensor) {
    if (!recipe) return *this;
    if (pinned == nullptr) {
      const absl::StatusOr<Tensor> result = tensor.Load();
      if (!result.ok()) {
        std::fprintf(stderr, "cannot compute a constant: %s\n", result.status().ToString().c_str());
        std::abort();
      }
      pinned = result->storage_;
    }
    return *pinned;
  }

  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
  std::vector<std::string> strings;
  Recipe recipe;
  std::weak_ptr<Storage> loaded;
  std::shared_ptr<Storage> pinned;
};

std::optional<int64_t> ElementCount(std::span<const int64_t> shape) {
  constexpr int64_t kMaxElements = int64_t{1} << 55;
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) return std::nullopt;
  if (std::ranges::find(shape, 0) != shape.end()) return 0;
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size > kMaxElements / count) return std::nullopt;
    count *= size;
  }
  return count;
}

Tensor::Tensor(ElementType type, std::vector<int64_t> shape, std::shared_ptr<Storage> storage)
    : type_(type),
      shape_(std::move(shape)),
      size_(ElementCount(shape_).value_or(0)),
      storage_(std::move(storage)) {}

Tensor Tensor::View(ElementType type, std::vector<int64_t> shape, std::span<const std::byte> bytes,
                    std::shared_ptr<const void> owner) {
  return {type, std::move(shape),
          std::make_shared<Storage>(Storage{.bytes = bytes, .owner = std::move(owner)})};
}

Tensor Tensor::Allocate(ElementType type, std::vector<int64_t> shape, void** data) {
  const size_t size = ByteSize(type, ElementCount(shape).value_or(0));
  *data = ::operator new(size, kAlignment);
  std::shared_ptr<void> owner(*data, [](void* memory) { ::operator delete(memory, kAlignment); });
  return View(type, std::move(shape), {static_cast<const std::byte*>(*data), size},
              std::move(owner));
}

Tensor Tensor::Copy(ElementType type, std::vector<int64_t> shape, const void* data) {
  void* copy = nullptr;
  Tensor tensor = Allocate(type, std::move(shape), &copy);
  if (tensor.byte_size() > 0) std::memcpy(copy, data, tensor.byte_size());
  return tensor;
}

Tensor Tensor::Strings(std::vector<int64_t> shape, std::vector<std::string> strings) {
  return {ElementType::kString, std::move(shape),
          std::make_shared<Storage>(Storage{.strings = std::move(strings)})};
}

Tensor Tensor::Lazy(ElementType type, std::vector<int64_t> shape, Recipe recipe) {
  return {type, std::move(shape), std::make_shared<Storage>(Storage{.recipe = std::move(recipe)})};
}

Tensor Tensor::Ints(std::span<const int64_t> values) {
  return Copy(ElementType::kInt64, {std::ssize(values)}, values.data());
}

Tensor Tensor::FromInts(ElementType type, std::vector<int64_t> shape,
                        std::span<const int64_t> values) {
  return Write(type, std::move(shape), values);
}

Tensor Tensor::FromDoubles(ElementType type, std::vector<int64_t> shape,
                           std::span<const double> values) {
  return Write(type, std::move(shape), values);
}

bool Tensor::is_lazy() const { return storage_ != nullptr && storage_->recipe != nullptr; }

absl::StatusOr<Tensor> Tensor::Load() const {
  if (!is_lazy()) return *this;
  std::shared_ptr<Storage> loaded = storage_->loaded.lock();
  if (loaded == nullptr) {
    ABSL_ASSIGN_OR_RETURN(Tensor result, storage_->recipe());
    ABSL_ASSIGN_OR_RETURN(result, result.Load());
    if (result.type_ != type_ || result.size_ != size_) {
      return absl::InternalError("a constant's recipe gave another type or size than it promised");
    }
    storage_->loaded = loaded = result.storage_;
  }
  return Tensor(type_, shape_, std::move(loaded));
}

absl::StatusOr<Tensor> Tensor::LoadAligned() const {
  ABSL_ASSIGN_OR_RETURN(Tensor loaded, Load());
  const std::byte* data = loaded.bytes().data();
  if (std::bit_cast<uintptr_t>(data) % std::max(BitWidth(type_) / 8, 1) == 0) return loaded;
  return Copy(type_, shape_, data);
}

std::span<const std::byte> Tensor::bytes() const {
  return storage_ == nullptr ? std::span<const std::byte>() : storage_->Pin(*this).bytes;
}

std::span<const std::string> Tensor::strings() const {
  return storage_ == nullptr ? std::span<const std::string>() : storage_->Pin(*this).strings;
}

int64_t Tensor::IntAt(int64_t index) const {
  int64_t value = 0;
  Read<int64_t>(*this, index, {&value, 1});
  return value;
}

double Tensor::DoubleAt(int64_t index) const {
  double value = 0;
  Read<double>(*this, index, {&value, 1});
  return value;
}

std::vector<int64_t> Tensor::ToInts() const {
  std::vector<int64_t> values(size_);
  Read<int64_t>(*this, 0, values);
  return values;
}

std::vector<double> Tensor::ToDoubles() const {
  std::vector<double> values(size_);
  Read<double>(*this, 0, values);
  return values;
}

Tensor Tensor::Reshaped(std::vector<int64_t> shape) const {
  return {type_, std::move(shape), storage_};
}

bool operator==(const Tensor& a, const Tensor& b) {
  if (a.type_ != b.type_ || a.shape_ != b.shape_) return false;
  if (a.storage_ == b.storage_) return true;
  const absl::StatusOr<Tensor> x = a.Load();
  const absl::StatusOr<Tensor> y = b.Load();
  return x.ok() && y.ok() && std::ranges::equal(x->bytes(), y->bytes()) &&
         std::ranges::equal(x->strings(), y->strings());
}

}  // namespace smelt::server
