// The arena over time: a bar for each step, or for the largest of several.

#include <algorithm>

#include "absl/strings/str_format.h"
#include "sdk/cli/html/sections.h"
#include "sdk/cli/text.h"

namespace smelt::cli {

std::string Memory(const v1::BundleSummary& bundle) {
  constexpr int kMostBars = 400;
  const auto& steps = bundle.steps();
  const auto largest_of = [&](int begin, int end) -> const v1::BundleStep& {
    return *std::ranges::max_element(steps.begin() + begin, steps.begin() + end, {},
                                     &v1::BundleStep::live_bytes);
  };
  if (steps.empty() || largest_of(0, steps.size()).live_bytes() <= 0) return "";
  const v1::BundleStep& peak = largest_of(0, steps.size());
  const int bars = std::min(steps.size(), kMostBars);
  std::string html = absl::StrFormat(
      "<h2>Arena over time</h2>\n<p>In use during each step. The most is %s, in %s.</p>\n"
      R"(<svg class=memory viewBox="0 0 %d 100" preserveAspectRatio=none>)",
      FormatBytes(peak.live_bytes()), Escaped(peak.name()), bars);
  for (int64_t bar = 0; bar < bars; ++bar) {
    const v1::BundleStep& step =
        largest_of(bar * steps.size() / bars, (bar + 1) * steps.size() / bars);
    const double height = 100.0 * step.live_bytes() / peak.live_bytes();
    absl::StrAppendFormat(
        &html, "<rect x=%d y=%.1f width=0.85 height=%.1f><title>%s: %s</title></rect>\n", bar,
        100 - height, height, Escaped(step.name()), FormatBytes(step.live_bytes()));
  }
  return html + "</svg>\n";
}

}  // namespace smelt::cli
