// numpy's .npy and .npz files.
#ifndef SDK_CLI_NPY_H_
#define SDK_CLI_NPY_H_

#include <dlpack/dlpack.h>

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "sdk/timing/array.h"

namespace smelt::cli {

absl::StatusOr<Array> ReadNpy(const std::string& path);
absl::StatusOr<std::map<std::string, Array>> ReadNpz(const std::string& path);

// `tensor` is dense.
absl::Status WriteNpy(const std::string& path, const DLTensor& tensor);

}  // namespace smelt::cli

#endif  // SDK_CLI_NPY_H_
