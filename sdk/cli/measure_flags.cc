#include "sdk/cli/measure_flags.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "sdk/cli/size_flags.h"

namespace smelt::cli {

void MeasureFlags::AddTo(std::vector<Flag>& flags) {
  AddGroup(
      flags, "Measuring",
      {{"--measure", "", &measure_, "Report the bundle's latency and memory on the server"},
       {"--measure-dim", "NAME=N", &dims_, "Measure, at this size of a dimension"},
       {"--measure-shape", "INPUT=1,3,640,640", &shapes_, "Measure, with an input of this shape"},
       {"--measure-threads", "N", &threads_, "Measure, on this many; by default on all cores"}});
}

absl::StatusOr<std::optional<v1::MeasureOptions>> MeasureFlags::ToOptions() const {
  if (!measure_ && dims_.empty() && shapes_.empty() && !threads_) return std::nullopt;
  v1::MeasureOptions options;
  ABSL_RETURN_IF_ERROR(SetDims("--measure-dim", dims_, *options.mutable_dims()));
  ABSL_RETURN_IF_ERROR(SetShapes("--measure-shape", shapes_, *options.mutable_shapes()));
  options.set_threads(std::min<int64_t>(threads_.value_or(0), INT32_MAX));
  return options;
}

}  // namespace smelt::cli
