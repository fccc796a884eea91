// smelt inspect: what a model or a bundle takes, gives and holds.

#include <filesystem>
#include <memory>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sdk/cli/commands.h"
#include "sdk/cli/inspection.h"
#include "sdk/cli/option_flags.h"
#include "sdk/cli/progress.h"
#include "sdk/cli/report.h"
#include "sdk/cli/server_flags.h"

namespace smelt::cli {
namespace {

struct InspectFlags {
  std::string path;
  std::string target = "cpu";
  bool json = false;
  OptionFlags options;
  ServerFlags server;
};

absl::StatusOr<v1::Inspection> Inspect(const InspectFlags& flags) {
  Job job = {.model = flags.path};
  ABSL_ASSIGN_OR_RETURN(job.options, flags.options.ToOptions());
  if (std::error_code ignored; std::filesystem::is_directory(flags.path, ignored)) {
    if (job.options.ByteSizeLong() > 0)
      return UsageError("the flags of a model do not fit a bundle");
    return InspectBundle(flags.path);
  }
  JobOutcome outcome;
  ABSL_RETURN_IF_ERROR(flags.server.WithClient([&](Client& client) {
    ProgressDisplay progress;
    job.on_activity = [&progress](const Activity& now) { progress.Show(now); };
    outcome = client.Inspect(job, flags.target);
    return absl::OkStatus();
  }));
  if (outcome.status.ok()) return outcome.report.inspection();
  return absl::Status(outcome.status.code(),
                      absl::StrCat("cannot inspect ", flags.path, ": ", outcome.status.message()));
}

absl::Status Run(const InspectFlags& flags) {
  ABSL_ASSIGN_OR_RETURN(const v1::Inspection inspection, Inspect(flags));
  if (flags.json) return PrintJson(inspection);
  Print(absl::StrCat(flags.path, "\n", InspectionText(inspection)));
  return absl::OkStatus();
}

}  // namespace

Command InspectCommand() {
  const auto flags = std::make_shared<InspectFlags>();
  Command command = {.name = "inspect",
                     .summary = "Show what a model or a bundle takes, gives and holds",
                     .examples =
                         "  smelt inspect model.onnx --dim batch=1 --dim sequence=128\n"
                         "  smelt inspect bundle --json",
                     .flags = {{"MODEL", "", &flags->path, "A model, or a bundle's folder", true},
                               {"--target", "BACKEND[:ARCH]", &flags->target,
                                "Say what this would refuse; cpu by default"},
                               {"--json", "", &flags->json, "Print it as JSON"}},
                     .run = [flags] { return Run(*flags); }};
  flags->options.AddModelFlags(command.flags);
  flags->server.AddTo(command.flags);
  return command;
}

}  // namespace smelt::cli
