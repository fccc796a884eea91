#include "sdk/cli/outcome_flags.h"

#include <cstdio>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "sdk/cli/progress.h"
#include "sdk/cli/report.h"
#include "sdk/client/staging.h"

namespace smelt::cli {
namespace {

absl::Status PrintFailure(const JobOutcome& outcome) {
  v1::Failure failure = outcome.failure;
  if (failure.message().empty()) failure.set_message(outcome.status.message());
  ABSL_ASSIGN_OR_RETURN(const std::string why, ToJson(failure));
  ABSL_ASSIGN_OR_RETURN(const std::string report, ToJson(outcome.report));
  absl::PrintF("{\"code\": \"%s\", \"job_id\": \"%s\", \"failure\": %s, \"report\": %s}\n",
               absl::StatusCodeToString(outcome.status.code()), absl::CEscape(outcome.job_id), why,
               report);
  return absl::OkStatus();
}

absl::Status SaveReport(const OutcomeFlags& flags, const v1::Report& report,
                        std::string_view title) {
  if (flags.report_file.empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::string content,
                        flags.wants_page() ? ReportHtml(report, title) : ToJson(report));
  ABSL_ASSIGN_OR_RETURN(Staging staging, Staging::OpenBeside(flags.report_file));
  ABSL_ASSIGN_OR_RETURN(const std::string path, staging.PathFor(FileName(flags.report_file)));
  ABSL_RETURN_IF_ERROR(WriteFile(path, content));
  return staging.Commit();
}

}  // namespace

std::vector<Flag> OutcomeFlags::Flags() {
  return {{"--report", "FILE.json|FILE.html", &report_file, "Save the whole report"},
          {"--json", "", &json, "Print the report as JSON"},
          {"-v,--verbose", "", &verbose, "Print every pass, with its reasons"},
          {"-q,--quiet", "", &quiet, "Print only warnings and errors"},
          {"--debug-dir", "DIR", &debug_dir, "Takes dumps, and a failure's reproducer"}};
}

bool OutcomeFlags::wants_page() const { return absl::EndsWithIgnoreCase(report_file, ".html"); }

absl::Status OutcomeFlags::Check(const std::string& output) const {
  if (!report_file.empty()) {
    if (!wants_page() && !absl::EndsWithIgnoreCase(report_file, ".json")) {
      return UsageError("--report takes a file that ends in .json or .html");
    }
    if (report_file == output) return UsageError("--report and -o name the same file");
    ABSL_RETURN_IF_ERROR(Staging::OpenBeside(report_file).status());
  }
  return debug_dir.empty() ? absl::OkStatus() : Staging::Open(debug_dir).status();
}

JobOutcome OutcomeFlags::Follow(Job job, const std::function<JobOutcome(const Job&)>& run) const {
  ProgressDisplay progress;
  job.debug_dir = debug_dir;
  if (!quiet) job.on_activity = [&progress](const Activity& now) { progress.Show(now); };
  return run(job);
}

absl::Status OutcomeFlags::Show(const JobOutcome& outcome, const std::string& title,
                                const std::string& subject) const {
  const v1::Report& report = outcome.report;
  for (const std::string& warning : report.warnings()) {
    std::fprintf(stderr, "smelt: warning: %s\n", Printable(warning).c_str());
  }
  if (!outcome.status.ok()) {
    // It shows which layers stand in the way.
    if (report.has_precision()) SaveReport(*this, report, "No result for " + subject).IgnoreError();
    if (json) PrintFailure(outcome).IgnoreError();  // the job's error matters more
    return outcome.status;
  }
  ABSL_RETURN_IF_ERROR(SaveReport(*this, report, title));
  if (json) return PrintJson(report);
  if (quiet) return absl::OkStatus();
  Print(absl::StrCat(title, report.data_file().empty() ? "" : ", with its weights in ",
                     report.data_file(), outcome.cached ? " (cached)" : "", "\n\n",
                     ReportText(report, verbose)));
  return absl::OkStatus();
}

}  // namespace smelt::cli
