#include "sdk/cli/bench_decoder.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"
#include "sdk/cli/fma_peak.h"
#include "sdk/cli/profile.h"
#include "sdk/support/command_line.h"

namespace smelt::cli {
namespace {

constexpr int64_t kDeepest = 1 << 24;
// Decoded one after another, before the sequence goes back to the prompt.
constexpr int64_t kTokensInTurn = 32;

// The median of at least three calls of `timed`, each after `prepare`.
double MedianSeconds(double seconds, const std::function<void()>& prepare,
                     const std::function<void()>& timed) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  double total = 0;
  while (times.size() < 3 || total < seconds) {
    prepare();
    const Clock::time_point start = Clock::now();
    timed();
    total += times.emplace_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

absl::Status BenchDecoder(const rt::Bundle& bundle, rt::Context& context,
                          std::span<const DLTensor* const> given, const DecoderBench& how) {
  if (how.depth > kDeepest) return UsageError(absl::StrFormat("--depth is at most %d", kDeepest));
  const std::vector<int64_t> prompt(how.depth, 1);
  rt::Sequence prompted(bundle, {.inputs = given});
  const double prompt_seconds = MedianSeconds(
      how.seconds, [&] { prompted.Truncate(0); }, [&] { prompted.Append(context, prompt); });

  const int64_t limit = bundle.token_limit() > 0 ? bundle.token_limit() : 2 * kDeepest;
  rt::Sequence sequence = prompted.Fork();
  StepTimes profile(bundle);
  const auto go_back = [&] {
    if (sequence.length() >= std::min(how.depth + kTokensInTurn, limit)) sequence = prompted.Fork();
  };
  const double token_seconds = MedianSeconds(how.seconds, go_back, [&] {
    sequence.Append(context, std::span(prompt).first(1), {.profile = how.profile});
    if (how.profile) profile.AddLastRun(context);
  });

  const double prompt_rate = static_cast<double>(how.depth) / prompt_seconds;
  if (how.json) {
    nlohmann::ordered_json json = {
        {"target", bundle.target()},
        {"threads", context.threads()},
        {"depth", how.depth},
        {"tokens_per_second", {{"prompt", prompt_rate}, {"decoding", 1 / token_seconds}}}};
    if (how.profile) json["steps"] = ProfileJson(profile);
    absl::PrintF("%s\n", json.dump(1, ' ', true));
    return absl::OkStatus();
  }
  if (how.profile) {
    const bool is_on_cpu = !std::string_view(bundle.target()).starts_with("cuda");
    PrintProfile(profile, is_on_cpu ? MeasureFmaPeak(bundle.target(), context.threads()) : 0);
  }
  absl::PrintF("%s, %d thread%s\n", Printable(bundle.target()), context.threads(),
               context.threads() == 1 ? "" : "s");
  absl::PrintF("prompt of %d tokens: %.4g ms, %.0f tokens a second\n", how.depth,
               prompt_seconds * 1e3, prompt_rate);
  absl::PrintF("each token after it: %.4g ms, %.1f tokens a second\n", token_seconds * 1e3,
               1 / token_seconds);
  return absl::OkStatus();
}

}  // namespace smelt::cli
