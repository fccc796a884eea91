// A tensor that owns its bytes.
#ifndef SDK_TIMING_ARRAY_H_
#define SDK_TIMING_ARRAY_H_

#include <dlpack/dlpack.h>

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace smelt {

struct Array {
  DLDataType type;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  // empty if row-major
  std::string bytes;

  // Valid while the array is unchanged.
  DLTensor View() {
    return {bytes.data(), {kDLCPU, 0},  static_cast<int32_t>(shape.size()),
            type,         shape.data(), strides.empty() ? nullptr : strides.data()};
  }
};

// The bytes of a dense array, unless they overflow.
absl::StatusOr<int64_t> ByteSize(DLDataType type, const std::vector<int64_t>& shape);

}  // namespace smelt

#endif  // SDK_TIMING_ARRAY_H_
