#include "sdk/timing/times.h"

#include <algorithm>
#include <chrono>

namespace smelt {
namespace {

constexpr size_t kLeastRuns = 5;
constexpr size_t kMostRuns = 100'000;
constexpr size_t kSampledRuns = 1000;

}  // namespace

double SecondsOf(const std::function<void()>& run) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  run();
  return std::chrono::duration<double>(Clock::now() - start).count();
}

RunTimes TimeRuns(const std::function<void()>& run, double seconds, double longest) {
  std::vector<double> times;
  double total = 0;
  do {
    total += times.emplace_back(SecondsOf(run));
  } while (times.size() < kMostRuns &&
           (total < seconds || (times.size() < kLeastRuns && total < longest)));
  std::ranges::sort(times);
  return {times.size(), times.front(), times[times.size() / 2], times[times.size() * 9 / 10]};
}

void StepTimes::AddLastRun(const rt::Context& context) {
  for (size_t step = 0; step < runs_.size(); ++step) {
    if (runs_[step].size() < kSampledRuns) runs_[step].push_back(*context.step_profile(step));
  }
}

std::vector<std::pair<const SmeltRtStepInfo*, SmeltRtStepProfile>> StepTimes::Medians() const {
  std::vector<std::pair<const SmeltRtStepInfo*, SmeltRtStepProfile>> medians;
  for (size_t step = 0; step < runs_.size(); ++step) {
    std::vector<SmeltRtStepProfile> runs = runs_[step];
    const auto median = runs.begin() + runs.size() / 2;
    std::nth_element(runs.begin(), median, runs.end(),
                     [](const auto& a, const auto& b) { return a.nanoseconds < b.nanoseconds; });
    if (median->calls > 0) medians.emplace_back(bundle_.steps()[step], *median);
  }
  return medians;
}

}  // namespace smelt
