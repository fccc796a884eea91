// Shows on standard error that a job is under way.
#ifndef SDK_CLI_PROGRESS_H_
#define SDK_CLI_PROGRESS_H_

#include "absl/time/time.h"
#include "sdk/client/transfers.h"

namespace smelt::cli {

// On a terminal, one line that changes and is gone at the end. In a pipe, a plain line now and
// then. A quick job shows nothing.
class ProgressDisplay {
 public:
  ProgressDisplay();
  ~ProgressDisplay();

  void Show(const Activity& activity);

 private:
  const bool on_terminal_;
  absl::Time next_;
  bool shown_ = false;
};

}  // namespace smelt::cli

#endif  // SDK_CLI_PROGRESS_H_
