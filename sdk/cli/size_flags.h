// Flags whose values are sizes, by name.
#ifndef SDK_CLI_SIZE_FLAGS_H_
#define SDK_CLI_SIZE_FLAGS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "smelt/v1/pipeline.pb.h"

namespace smelt::cli {

absl::Status MalformedFlag(std::string_view flag, std::string_view form, std::string_view given);

// From NAME=N.
absl::Status SetDims(std::string_view flag, const std::vector<std::string>& texts,
                     google::protobuf::Map<std::string, int64_t>& dims);
// From INPUT=1,3,640,640.
absl::Status SetShapes(std::string_view flag, const std::vector<std::string>& texts,
                       google::protobuf::Map<std::string, v1::Sizes>& shapes);

}  // namespace smelt::cli

#endif  // SDK_CLI_SIZE_FLAGS_H_
