#include "sdk/client/job.h"

#include "absl/strings/str_cat.h"

namespace smelt {

std::string DescribeProgress(const v1::Progress& progress) {
  if (progress.queue_position() > 0)
    return absl::StrCat("queued, place ", progress.queue_position());
  if (progress.task().empty()) return progress.step();
  return absl::StrCat(
      progress.step(), ": ", progress.task(),
      progress.total() > 0 ? absl::StrCat(", ", progress.done(), " of ", progress.total()) : "");
}

}  // namespace smelt
