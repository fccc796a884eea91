#include "sdk/cli/progress.h"

#include <unistd.h>

#include <cstdio>

#include "absl/time/clock.h"
#include "sdk/cli/text.h"
#include "sdk/support/command_line.h"

namespace smelt::cli {
namespace {

constexpr char kClearLine[] = "\r\x1b[K";

absl::Duration Period(bool on_terminal) {
  return on_terminal ? absl::Milliseconds(100) : absl::Seconds(10);
}

}  // namespace

ProgressDisplay::ProgressDisplay()
    : on_terminal_(isatty(STDERR_FILENO) != 0), next_(absl::Now() + Period(on_terminal_)) {}

ProgressDisplay::~ProgressDisplay() {
  if (on_terminal_ && shown_) std::fputs(kClearLine, stderr);
}

void ProgressDisplay::Show(const Activity& activity) {
  // The server's steps come seldom, and one that is passed over might be the long one.
  const bool is_step = activity.total_bytes == 0;
  if (absl::Now() < next_ && !(on_terminal_ && shown_ && is_step)) return;
  next_ = absl::Now() + Period(on_terminal_);
  shown_ = true;
  std::string line = "smelt: " + Printable(activity.step);
  if (!is_step) {
    line += " " + FormatBytes(activity.done_bytes) + " of " + FormatBytes(activity.total_bytes);
  }
  std::fputs((on_terminal_ ? kClearLine + line : line + "\n").c_str(), stderr);
}

}  // namespace smelt::cli
