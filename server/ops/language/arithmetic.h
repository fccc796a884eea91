// The scalar functions behind the elementwise primitives, which reductions and scatters share.
#ifndef SERVER_OPS_LANGUAGE_ARITHMETIC_H_
#define SERVER_OPS_LANGUAGE_ARITHMETIC_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>

#include "server/graph/dim.h"
#include "server/graph/element_type.h"

namespace smelt::server::ops {

// A function of one operand ignores the second. One that is null does not take that kind.
struct Arithmetic {
  std::string_view name;
  int arity;
  double (*real)(double, double) = nullptr;
  int64_t (*integer)(int64_t, int64_t) = nullptr;  // wraps around; bools too
  std::optional<Dim> (*symbolic)(Dim, Dim) = nullptr;
  int64_t (*unsigned64)(int64_t, int64_t) = nullptr;  // where `integer` is wrong for uint64

  // `T` is double for floats, and int64_t otherwise.
  template <typename T>
  auto For(ElementType element) const -> T (*)(T, T) {
    if constexpr (std::is_same_v<T, double>) {
      return real;
    } else {
      return element == ElementType::kUint64 && unsigned64 ? unsigned64 : integer;
    }
  }
};

// By the name of the primitive; the variants of Mod and BitShift are "Fmod" and "BitShiftRight".
const Arithmetic& FindArithmetic(std::string_view name);

}  // namespace smelt::server::ops

#endif  // SERVER_OPS_LANGUAGE_ARITHMETIC_H_
