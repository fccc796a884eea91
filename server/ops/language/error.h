// Shape rules and expansions are nested expressions, which have no room for a Status. They throw
// instead, and every public function of server/ops turns that back into a Status with Guard.
#ifndef SERVER_OPS_LANGUAGE_ERROR_H_
#define SERVER_OPS_LANGUAGE_ERROR_H_

#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace smelt::server::ops {

struct Error {
  absl::Status status;
};

// The model is at fault.
template <typename... Parts>
[[noreturn]] void Invalid(const Parts&... parts) {
  throw Error{absl::InvalidArgumentError(absl::StrCat(parts...))};
}

// The model may be fine, but Smelt knows too little about it or cannot express it.
template <typename... Parts>
[[noreturn]] void Unsupported(const Parts&... parts) {
  throw Error{absl::UnimplementedError(absl::StrCat(parts...))};
}

inline void Check(bool condition, std::string_view otherwise) {
  if (!condition) Invalid(otherwise);
}

inline void OrThrow(absl::Status status) {
  if (!status.ok()) throw Error{std::move(status)};
}

template <typename T>
T OrThrow(absl::StatusOr<T> result) {
  OrThrow(result.status());
  return *std::move(result);
}

template <typename Action>
absl::Status Guard(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.status;
  }
  return absl::OkStatus();
}

template <typename Compute>
auto GuardValue(Compute compute) -> absl::StatusOr<decltype(compute())> {
  try {
    return compute();
  } catch (const Error& error) {
    return error.status;
  }
}

}  // namespace smelt::server::ops

#endif  // SERVER_OPS_LANGUAGE_ERROR_H_
