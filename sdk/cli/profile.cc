#include "sdk/cli/profile.h"

#include <algorithm>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"
#include "sdk/cli/text.h"
#include "sdk/support/command_line.h"

namespace smelt::cli {
namespace {

struct Row {
  std::string name;
  std::string remark;
  int64_t steps = 0;
  double seconds = 0;
  double flops = 0;
  double bytes = 0;

  void Add(const SmeltRtStepProfile& step) {
    steps += 1;
    seconds += step.nanoseconds * 1e-9;
    flops += step.flops;
    bytes += step.bytes;
  }
};

void PrintTable(const char* names, const char* remarks, const std::vector<Row>& rows,
                double total_seconds, double peak) {
  int width = 4;
  for (const Row& row : rows) width = std::max<int>(width, row.name.size());
  absl::PrintF("%-*s %9s %6s %8s %7s %7s  %s\n", width, names, "ms", "time", "GFLOP/s", "of peak",
               "GB/s", remarks);
  for (const Row& row : rows) {
    const double rate = row.seconds > 0 ? 1 / row.seconds : 0;
    absl::PrintF("%-*s %9.4f %5.1f%% %8.1f %7s %7.1f  %s\n", width, Printable(row.name),
                 row.seconds * 1e3, total_seconds > 0 ? 100 * row.seconds / total_seconds : 0,
                 row.flops * rate * 1e-9,
                 peak > 0 ? absl::StrFormat("%.0f%%", 100 * row.flops * rate / peak) : "",
                 row.bytes * rate * 1e-9, Printable(row.remark));
  }
  absl::PrintF("\n");
}

}  // namespace

nlohmann::ordered_json ProfileJson(const StepTimes& times) {
  nlohmann::ordered_json steps = nlohmann::ordered_json::array();
  for (const auto& [info, median] : times.Medians()) {
    steps.push_back(
        {{"name", info->name},
         {"kind", info->kind},
         {"nodes", std::vector<std::string>(info->nodes, info->nodes + info->node_count)},
         {"seconds", median.nanoseconds * 1e-9},
         {"flops", median.flops},
         {"bytes", median.bytes}});
  }
  return steps;
}

void PrintProfile(const StepTimes& times, double peak) {
  std::vector<Row> steps;
  std::map<std::string, Row> by_kind;
  Row total{"all"};
  for (const auto& [info, median] : times.Medians()) {
    steps
        .emplace_back(Row{info->name, DescribeNodes({info->nodes, info->nodes + info->node_count})})
        .Add(median);
    by_kind.try_emplace(info->kind, Row{info->kind}).first->second.Add(median);
    total.Add(median);
  }

  std::vector<Row> kinds;
  kinds.reserve(by_kind.size() + 1);
  for (const auto& [kind, row] : by_kind) kinds.push_back(row);
  std::sort(kinds.begin(), kinds.end(),
            [](const Row& a, const Row& b) { return a.seconds > b.seconds; });
  kinds.push_back(total);
  for (Row& row : kinds) row.remark = absl::StrCat(row.steps);

  PrintTable("step", "nodes", steps, total.seconds, peak);
  PrintTable("kind", "steps", kinds, total.seconds, peak);
  if (peak == 0) return;
  absl::PrintF("%.3g GFLOP; the f32 FMA peak, measured now, is %.1f GFLOP/s\n", total.flops * 1e-9,
               peak * 1e-9);
}

}  // namespace smelt::cli
