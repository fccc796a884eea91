#ifndef SERVER_ONNX_ERRORS_H_
#define SERVER_ONNX_ERRORS_H_

#include <exception>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace smelt::server {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// A name from a model, fit for a message.
inline std::string Quoted(std::string_view name) {
  return absl::StrCat("\"", absl::Utf8SafeCEscape(name), "\"");
}

// Runs a call into libonnx, which reports errors by throwing.
template <typename Call>
absl::Status Guarded(std::string_view what, Call call) {
  try {
    call();
    return absl::OkStatus();
  } catch (const std::exception& error) {
    return Invalid(what, ": ", error.what());
  }
}

}  // namespace smelt::server

#endif  // SERVER_ONNX_ERRORS_H_
