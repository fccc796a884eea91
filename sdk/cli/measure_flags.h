// The flags that have the server time a bundle.
#ifndef SDK_CLI_MEASURE_FLAGS_H_
#define SDK_CLI_MEASURE_FLAGS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sdk/support/command_line.h"
#include "smelt/v1/pipeline.pb.h"

namespace smelt::cli {

class MeasureFlags {
 public:
  void AddTo(std::vector<Flag>& flags);
  absl::StatusOr<std::optional<v1::MeasureOptions>> ToOptions() const;

 private:
  bool measure_ = false;
  std::vector<std::string> dims_;
  std::vector<std::string> shapes_;
  std::optional<int64_t> threads_;
};

}  // namespace smelt::cli

#endif  // SDK_CLI_MEASURE_FLAGS_H_
