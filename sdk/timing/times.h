// The times of a bundle's runs, and of their steps.
#ifndef SDK_TIMING_TIMES_H_
#define SDK_TIMING_TIMES_H_

#include <functional>
#include <utility>
#include <vector>

#include "smelt/runtime_cpp.h"

namespace smelt {

struct RunTimes {
  size_t runs;
  double fastest, median, p90;  // seconds
};

double SecondsOf(const std::function<void()>& run);

// Repeats `run` for `seconds`, and if it is slow, for up to `longest` so as to have five times.
RunTimes TimeRuns(const std::function<void()>& run, double seconds, double longest);

class StepTimes {
 public:
  explicit StepTimes(const rt::Bundle& bundle) : bundle_(bundle), runs_(bundle.steps().size()) {}

  // After a run that was profiled.
  void AddLastRun(const rt::Context& context);
  // The median run of each step that ran.
  std::vector<std::pair<const SmeltRtStepInfo*, SmeltRtStepProfile>> Medians() const;

 private:
  const rt::Bundle& bundle_;
  std::vector<std::vector<SmeltRtStepProfile>> runs_;  // by step
};

}  // namespace smelt

#endif  // SDK_TIMING_TIMES_H_
