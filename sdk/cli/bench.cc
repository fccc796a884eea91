// smelt bench: times a bundle, and with --profile each of its steps.

#include <algorithm>
#include <limits>

#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"
#include "sdk/cli/bench_decoder.h"
#include "sdk/cli/bundle_command.h"
#include "sdk/cli/commands.h"
#include "sdk/cli/fma_peak.h"
#include "sdk/cli/profile.h"

namespace smelt::cli {
namespace {

struct BenchFlags : BundleFlags {
  std::vector<std::string> dims;
  std::vector<std::string> shapes;
  std::optional<double> seconds;
  int64_t depth = 0;
  bool profile = false;
  bool json = false;
};

struct Measurement {
  std::string target;
  int64_t threads;
  std::vector<std::pair<const SmeltRtTensorInfo*, const DLTensor*>> inputs;
  double first;  // seconds
  RunTimes times;
  double peak;  // FLOP/s, or 0 if it was not measured
  const StepTimes* profile;
};

void PrintText(const Measurement& measured) {
  if (measured.profile != nullptr) PrintProfile(*measured.profile, measured.peak);
  for (const auto& [info, tensor] : measured.inputs) {
    absl::PrintF("%s: %s\n", Printable(info->name), DescribeTensor(*info, *tensor));
  }
  absl::PrintF("%s, %d thread%s, %d runs\n", Printable(measured.target), measured.threads,
               measured.threads == 1 ? "" : "s", measured.times.runs);
  absl::PrintF("median %.4g ms, fastest %.4g ms, 90th percentile %.4g ms, first run %.4g ms\n",
               measured.times.median * 1e3, measured.times.fastest * 1e3, measured.times.p90 * 1e3,
               measured.first * 1e3);
}

void PrintJson(const Measurement& measured) {
  using Json = nlohmann::ordered_json;
  Json json = {{"target", measured.target},
               {"threads", measured.threads},
               {"shapes", Json::object()},
               {"runs", measured.times.runs},
               {"seconds",
                {{"first", measured.first},
                 {"fastest", measured.times.fastest},
                 {"median", measured.times.median},
                 {"p90", measured.times.p90}}}};
  for (const auto& [info, tensor] : measured.inputs) {
    json["shapes"][info->name] = std::vector<int64_t>(tensor->shape, tensor->shape + tensor->ndim);
  }
  if (measured.peak > 0) json["peak_flops_per_second"] = measured.peak;
  if (measured.profile != nullptr) json["steps"] = ProfileJson(*measured.profile);
  absl::PrintF("%s\n", json.dump(1, ' ', true));
}

absl::Status Bench(const BenchFlags& flags, const rt::Bundle& bundle, rt::Context& context,
                   Feeds& feeds) {
  if (flags.depth > 0) {
    if (!flags.dims.empty() || !flags.shapes.empty())
      return UsageError("--depth decides the sizes; give a decoder's other inputs with --input");
    return BenchDecoder(bundle, context, feeds.Tensors(),
                        {flags.depth, flags.seconds.value_or(1), flags.profile, flags.json});
  }
  ABSL_RETURN_IF_ERROR(InventInputs(flags.bundle, flags.dims, flags.shapes, feeds));
  const std::vector<const DLTensor*> inputs = feeds.Tensors();
  StepTimes profile(bundle);
  const auto run = [&] { context.Run(inputs, {.profile = flags.profile}); };
  const auto measure_peak = [&] {
    const bool is_on_cpu = !std::string_view(bundle.target()).starts_with("cuda");
    return flags.profile && is_on_cpu ? MeasureFmaPeak(bundle.target(), context.threads()) : 0;
  };

  const double first = SecondsOf(run);
  double peak = measure_peak();
  const auto run_and_note = [&] {
    run();
    if (flags.profile) profile.AddLastRun(context);
  };
  const RunTimes times =
      TimeRuns(run_and_note, flags.seconds.value_or(1), std::numeric_limits<double>::infinity());
  peak = std::max(peak, measure_peak());

  Measurement measured{.target = bundle.target(),
                       .threads = context.threads(),
                       .first = first,
                       .times = times,
                       .peak = peak,
                       .profile = flags.profile ? &profile : nullptr};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] != nullptr) measured.inputs.emplace_back(bundle.inputs()[i], inputs[i]);
  }
  flags.json ? PrintJson(measured) : PrintText(measured);
  return absl::OkStatus();
}

}  // namespace

Command BenchCommand() {
  const auto flags = std::make_shared<BenchFlags>();
  return WithBundle(
      {.name = "bench",
       .summary = "Time a bundle, on made-up inputs where none are given",
       .examples = "  smelt bench bert.smelt --dim sequence=128 --threads 2 --profile\n"
                   "  smelt bench decoder.smelt --depth 2048",
       .flags = {{"--dim", "NAME=N", &flags->dims,
                  "A symbolic size; by default the least that fits"},
                 {"--shape", "INPUT=1,3,640,640", &flags->shapes, "All the sizes of an input"},
                 {"--depth", "N", &flags->depth,
                  "Time a decoder: a prompt of N tokens, and the tokens after it"},
                 {"--seconds", "S", &flags->seconds, "How long to run; the default is 1"},
                 {"--profile", "", &flags->profile,
                  "Show each step's time, source nodes and share of the machine's peak"},
                 {"--json", "", &flags->json, "Print the figures as JSON"}}},
      flags, Bench);
}

}  // namespace smelt::cli
