// Times the steps of one run.
#ifndef SMELT_SDK_RUNTIME_PROFILER_H_
#define SMELT_SDK_RUNTIME_PROFILER_H_

#include <chrono>
#include <cstdint>
#include <vector>

#include "smelt/runtime.h"

namespace smelt::runtime {

class Profiler {
 public:
  void Reset(size_t steps) {
    steps_.assign(steps, {.struct_size = sizeof(SmeltRtStepProfile)});
    current_ = -1;
  }

  // Ends the step before it. A step of -1 begins none.
  void BeginStep(int64_t step, int64_t flops, int64_t bytes) {
    const Clock::time_point now = Clock::now();
    if (Has(current_)) {
      steps_[current_].nanoseconds += std::chrono::nanoseconds(now - start_).count();
    }
    current_ = step;
    start_ = now;
    if (!Has(step)) return;
    steps_[step].calls += 1;
    steps_[step].flops += flops;
    steps_[step].bytes += bytes;
  }

  const SmeltRtStepProfile* Find(int64_t step) const { return Has(step) ? &steps_[step] : nullptr; }

 private:
  using Clock = std::chrono::steady_clock;

  bool Has(int64_t step) const { return step >= 0 && step < std::ssize(steps_); }

  std::vector<SmeltRtStepProfile> steps_;
  int64_t current_ = -1;
  Clock::time_point start_;
};

}  // namespace smelt::runtime

#endif  // SMELT_SDK_RUNTIME_PROFILER_H_
