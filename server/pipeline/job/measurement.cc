#include "server/pipeline/job/measurement.h"

#include <algorithm>
#include <set>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "sdk/support/file.h"
#include "sdk/timing/feeds.h"
#include "sdk/timing/times.h"
#include "server/pipeline/job/failure.h"

namespace smelt::server {
namespace {

constexpr double kSeconds = 1;
constexpr double kLongestSeconds = 10;
constexpr double kProfiledSeconds = 0.25;
constexpr size_t kSlowestSteps = 10;

// From the first line like "KEY : VALUE" in one of the kernel's files. Empty if there is none.
std::string Field(const std::string& path, std::string_view key) {
  for (const std::string_view line : absl::StrSplit(ReadFile(path).value_or(""), '\n')) {
    const std::pair<std::string_view, std::string_view> sides =
        absl::StrSplit(line, absl::MaxSplits(':', 1));
    if (absl::StripAsciiWhitespace(sides.first) == key) {
      return AsUtf8(absl::StripAsciiWhitespace(sides.second));
    }
  }
  return "";
}

int64_t MemoryFigure(std::string_view key) {
  return std::strtoll(Field("/proc/self/status", key).c_str(), nullptr, 10) << 10;
}

std::string Hardware(std::string_view target) {
  const auto cpu = [](std::string_view key) { return Field("/proc/cpuinfo", key); };
  // A virtual machine may give only a brand's name, and Arm gives none.
  std::string name = cpu("CPU part").empty()
                         ? absl::StrCat(cpu("model name"), " (family ", cpu("cpu family"),
                                        ", model ", cpu("model"), ")")
                         : absl::StrCat("Arm (implementer ", cpu("CPU implementer"), ", part ",
                                        cpu("CPU part"), ")");
  if (!target.starts_with("cuda")) return name;
  std::set<std::string> gpus;
  for (const auto& gpu : ListFolder("/proc/driver/nvidia/gpus")) {
    gpus.insert(Field(gpu / "information", "Model"));
  }
  return absl::StrCat(gpus.empty() ? "a GPU" : absl::StrJoin(gpus, " or "), ", with ", name);
}

void AddSlowestSteps(const StepTimes& times, v1::Measurement& measurement) {
  auto steps = times.Medians();
  double total = 0;
  for (const auto& [info, median] : steps) total += median.nanoseconds;
  std::ranges::stable_sort(steps, std::greater(),
                           [](auto& step) { return step.second.nanoseconds; });
  steps.resize(std::min(steps.size(), kSlowestSteps));
  for (const auto& [info, median] : steps) {
    v1::MeasuredStep& step = *measurement.add_slowest_steps();
    step.set_name(AsUtf8(info->name));
    step.set_kind(AsUtf8(info->kind));
    for (int64_t i = 0; i < info->node_count; ++i) step.add_nodes(AsUtf8(info->nodes[i]));
    step.set_median_seconds(median.nanoseconds * 1e-9);
    step.set_share(total > 0 ? median.nanoseconds / total : 0);
  }
}

absl::StatusOr<v1::Measurement> Run(const std::string& folder, const v1::MeasureOptions& options) {
  WriteFile("/proc/self/clear_refs", "5").IgnoreError();  // forgets the peak so far
  const int64_t memory_before = MemoryFigure("VmRSS");
  const rt::Bundle bundle(folder);
  const int64_t cores = rt::Context(bundle).threads();
  if (options.threads() > cores) {
    return absl::InvalidArgumentError(
        absl::StrCat(options.threads(), " threads are more than the server's ", cores, " cores"));
  }
  rt::Context context(bundle, options.threads());
  Feeds feeds(bundle);
  for (const auto& [input, shape] : options.shapes()) {
    ABSL_RETURN_IF_ERROR(feeds.GiveShape(input, {shape.sizes().begin(), shape.sizes().end()}));
  }
  ABSL_RETURN_IF_ERROR(feeds.Invent(folder, {options.dims().begin(), options.dims().end()}));
  const std::vector<const DLTensor*> inputs = feeds.Tensors();

  const auto run = [&] { context.Run(inputs); };
  run();
  const RunTimes times = TimeRuns(run, kSeconds, kLongestSeconds);
  v1::Measurement measurement;
  measurement.set_peak_memory_bytes(MemoryFigure("VmHWM") - memory_before);
  StepTimes steps(bundle);
  const auto profile = [&] {
    context.Run(inputs, {.profile = true});
    steps.AddLastRun(context);
  };
  TimeRuns(profile, kProfiledSeconds, kSeconds);

  measurement.set_hardware(Hardware(bundle.target()));
  measurement.set_threads(context.threads());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr) continue;
    v1::Sizes& shape = (*measurement.mutable_shapes())[AsUtf8(bundle.inputs()[i]->name)];
    shape.mutable_sizes()->Assign(inputs[i]->shape, inputs[i]->shape + inputs[i]->ndim);
  }
  measurement.set_runs(static_cast<int64_t>(times.runs));
  measurement.set_median_seconds(times.median);
  measurement.set_fastest_seconds(times.fastest);
  measurement.set_p90_seconds(times.p90);
  AddSlowestSteps(steps, measurement);
  return measurement;
}

}  // namespace

absl::StatusOr<v1::Measurement> MeasureBundle(const std::string& folder,
                                              const v1::MeasureOptions& options) {
  try {
    return Run(folder, options);
  } catch (const rt::Error& error) {
    // The folder is the server's own business.
    const std::string why = AsUtf8(absl::StrReplaceAll(error.what(), {{folder, "on the server"}}));
    if (error.status() == SMELT_RT_INVALID_ARGUMENT) return absl::InvalidArgumentError(why);
    v1::Measurement measurement;
    measurement.set_not_measured(why);
    return measurement;
  }
}

}  // namespace smelt::server
