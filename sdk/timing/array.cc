#include "sdk/timing/array.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace smelt {

absl::StatusOr<int64_t> ByteSize(DLDataType type, const std::vector<int64_t>& shape) {
  int64_t bytes = type.bits / 8;
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) {
      return absl::InvalidArgumentError(
          absl::StrCat("no array has the shape [", absl::StrJoin(shape, ", "), "]"));
    }
  }
  return bytes;
}

}  // namespace smelt
