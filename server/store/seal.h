// A small file that is not named by its digest starts with it.
#ifndef SERVER_STORE_SEAL_H_
#define SERVER_STORE_SEAL_H_

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "sdk/support/sha256.h"

namespace smelt::server {

inline constexpr size_t kDigits = 64;

inline std::string Seal(std::string_view content) {
  return absl::StrCat(Sha256Of(content), content);
}

// A damaged file is as good as none.
inline absl::StatusOr<std::string> Unseal(std::string_view sealed) {
  std::string content(sealed.substr(std::min(kDigits, sealed.size())));
  if (sealed.starts_with(Sha256Of(content))) return content;
  return absl::NotFoundError("a file in the store is damaged");
}

}  // namespace smelt::server

#endif  // SERVER_STORE_SEAL_H_
