// The types of the kernel IR: scalars, and short vectors of them.
#pragma once

#include <cstdint>
#include <string_view>

namespace smelt::ir {

enum class Scalar : uint8_t {
  kVoid,
  kBool,
  kI8,
  kI16,
  kI32,
  kI64,
  kU8,
  kU16,
  kU32,
  kU64,
  kF16,   // Only loaded, stored and cast.
  kBF16,  // Only names what is in memory; kernels load its bits.
  kF32,
  kF64,
  kPointer,
};

constexpr bool IsSigned(Scalar s) { return s >= Scalar::kI8 && s <= Scalar::kI64; }
constexpr bool IsInteger(Scalar s) { return s >= Scalar::kI8 && s <= Scalar::kU64; }
constexpr bool IsFloat(Scalar s) { return s >= Scalar::kF16 && s <= Scalar::kF64; }

constexpr int64_t BytesOf(Scalar s) {
  constexpr int64_t kBytes[] = {0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8};
  return kBytes[static_cast<int>(s)];
}

constexpr std::string_view NameOf(Scalar s) {
  constexpr std::string_view kNames[] = {"void", "bool", "i8",  "i16",  "i32", "i64", "u8", "u16",
                                         "u32",  "u64",  "f16", "bf16", "f32", "f64", "ptr"};
  return kNames[static_cast<int>(s)];
}

// The type that arithmetic on `s` is done in.
constexpr Scalar Widened(Scalar s) {
  return s == Scalar::kF16 || s == Scalar::kBF16 ? Scalar::kF32 : s;
}

struct Type {
  constexpr Type(Scalar scalar = Scalar::kVoid, int lanes = 1) : scalar(scalar), lanes(lanes) {}
  bool operator==(const Type&) const = default;

  Scalar scalar;
  int lanes;
};

}  // namespace smelt::ir
