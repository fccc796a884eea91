// The flags that say what to show and to save of a job that has ended.
#ifndef SDK_CLI_OUTCOME_FLAGS_H_
#define SDK_CLI_OUTCOME_FLAGS_H_

#include <functional>
#include <string>
#include <vector>

#include "sdk/client/job.h"
#include "sdk/support/command_line.h"

namespace smelt::cli {

struct OutcomeFlags {
  std::vector<Flag> Flags();
  bool wants_page() const;

  // A place that cannot be written is better found before the job than after it.
  absl::Status Check(const std::string& output) const;
  // Gives `job` its display of progress, for as long as `run` takes.
  JobOutcome Follow(Job job, const std::function<JobOutcome(const Job&)>& run) const;
  // Returns the job's own error, if it has one. `subject` names the job in a failure's report.
  absl::Status Show(const JobOutcome& outcome, const std::string& title,
                    const std::string& subject) const;

  std::string report_file;
  std::string debug_dir;
  bool json = false;
  bool verbose = false;
  bool quiet = false;
};

}  // namespace smelt::cli

#endif  // SDK_CLI_OUTCOME_FLAGS_H_
