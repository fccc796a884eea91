// `smelt jobs`: a server's jobs, by their ids.

#include <cstdio>
#include <memory>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "sdk/cli/commands.h"
#include "sdk/cli/outcome_flags.h"
#include "sdk/cli/report.h"
#include "sdk/cli/server_flags.h"

namespace smelt::cli {
namespace {

// For a wish to reach a job on another replica.
constexpr absl::Duration kCancelTime = absl::Seconds(10);

struct JobsFlags {
  std::string id;
  std::string output;
  int64_t limit = 50;
  std::optional<double> timeout;
  OutcomeFlags outcome;
};

std::string StateOf(const v1::Job& job) {
  if (job.state() == v1::Job::QUEUED) return DescribeProgress(job.progress());
  const std::string state = absl::AsciiStrToLower(v1::Job::State_Name(job.state()));
  const std::string step = DescribeProgress(job.progress());
  return step.empty() ? state : absl::StrCat(state, ": ", step);
}

std::string WorkOf(const v1::Job& job) {
  return absl::StrCat(absl::AsciiStrToLower(v1::Job::Kind_Name(job.kind())),
                      job.label().empty() ? "" : " ", job.label(),
                      job.target().empty() ? "" : " for ", job.target());
}

absl::Time ToTime(const google::protobuf::Timestamp& time) {
  return absl::FromUnixSeconds(time.seconds()) + absl::Nanoseconds(time.nanos());
}

std::string LocalTime(const google::protobuf::Timestamp& time) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", ToTime(time), absl::LocalTimeZone());
}

std::string LengthOf(const v1::Job& job) {
  const absl::Time end = job.done() ? ToTime(job.end_time()) : absl::Now();
  return FormatSeconds(std::max(0.0, absl::ToDoubleSeconds(end - ToTime(job.create_time()))));
}

absl::Status PrintJob(v1::Job job, const JobsFlags& flags) {
  job.clear_result();
  if (flags.outcome.json) return PrintJson(job);
  Table table = {"ll"};
  table.rows = {{"job", job.id()},
                {"work", WorkOf(job)},
                {"identity", job.identity()},
                {"state", StateOf(job)},
                {"submitted", LocalTime(job.create_time()) + (job.detached() ? ", detached" : "")},
                {"time", LengthOf(job)}};
  if (job.has_expire_time()) table.rows.push_back({"known until", LocalTime(job.expire_time())});
  Print(absl::StrCat(FormatTable(table), job.has_error() ? "\n" : "", job.error().message(),
                     job.has_error() ? "\n" : ""));
  return absl::OkStatus();
}

absl::Status List(Client& client, const JobsFlags& flags) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs, client.ListJobs(flags.limit));
  if (flags.outcome.json) {
    v1::ListJobsResponse all;
    all.mutable_jobs()->Assign(jobs.begin(), jobs.end());
    return PrintJson(all);
  }
  Table table = {"lllrll", {"job", "identity", "submitted", "time", "work", "state"}};
  for (const v1::Job& job : jobs) {
    table.rows.push_back({job.id(), job.identity(), LocalTime(job.create_time()), LengthOf(job),
                          WorkOf(job), StateOf(job)});
  }
  Print(jobs.empty() ? "There are no jobs.\n" : FormatTable(table));
  return absl::OkStatus();
}

absl::Status Show(Client& client, const JobsFlags& flags) {
  ABSL_ASSIGN_OR_RETURN(const v1::Job job, client.GetJob(flags.id));
  return PrintJob(job, flags);
}

absl::Status Verdict(const v1::Job& job) {
  if (job.state() == v1::Job::SUCCEEDED) return absl::OkStatus();
  return absl::UnknownError(absl::StrCat(
      "the job ", job.id(),
      " has not succeeded: ", job.done() ? job.error().message() : "it is " + StateOf(job)));
}

absl::Status Watch(Client& client, const JobsFlags& flags) {
  std::string last;
  const auto print = [&](v1::Job now) {
    if (StateOf(now) == last) return;
    last = StateOf(now);
    now.clear_result();
    const std::string line = flags.outcome.json
                                 ? absl::StrReplaceAll(ToJson(now).value_or(""), {{"\n", ""}})
                                 : Printable(last);
    std::puts(line.c_str());
    std::fflush(stdout);
  };
  ABSL_ASSIGN_OR_RETURN(const v1::Job job, client.WatchJob(flags.id, print));
  return Verdict(job);
}

absl::Status Wait(Client& client, const JobsFlags& flags) {
  ABSL_ASSIGN_OR_RETURN(const v1::Job job,
                        flags.timeout ? client.WaitJob(flags.id, absl::Seconds(*flags.timeout))
                                      : client.WatchJob(flags.id, [](const v1::Job&) {}));
  ABSL_RETURN_IF_ERROR(PrintJob(job, flags));
  return Verdict(job);
}

absl::Status Fetch(Client& client, const JobsFlags& flags) {
  ABSL_RETURN_IF_ERROR(flags.outcome.Check(flags.output));
  const JobOutcome outcome = flags.outcome.Follow(
      {.output = flags.output}, [&](const Job& job) { return client.Fetch(flags.id, job); });
  const std::string subject = "the job " + flags.id;
  const std::string title = flags.output.empty()
                                ? "The report of " + subject
                                : absl::StrCat("Fetched ", subject, " into ", flags.output);
  absl::Status status = flags.outcome.Show(outcome, title, subject);
  if (outcome.status.ok()) return status;
  return {status.code(), absl::StrCat("cannot fetch ", subject, ": ", status.message())};
}

absl::Status Cancel(Client& client, const JobsFlags& flags) {
  ABSL_ASSIGN_OR_RETURN(v1::Job job, client.CancelJob(flags.id));
  if (!job.done()) job = client.WaitJob(flags.id, kCancelTime).value_or(job);
  return PrintJob(job, flags);
}

absl::Status Delete(Client& client, const JobsFlags& flags) { return client.DeleteJob(flags.id); }

}  // namespace

Command JobsCommand() {
  const auto flags = std::make_shared<JobsFlags>();
  const auto command = [&](const char* name, const char* summary, std::vector<Flag> own,
                           absl::Status (*body)(Client&, const JobsFlags&)) {
    const auto server = std::make_shared<ServerFlags>();
    server->AddTo(own);
    const auto run = [flags, server, body] {
      if (!server->is_remote()) return UsageError("--server is required");
      return server->WithClient([&](Client& client) { return body(client, *flags); });
    };
    return Command{.name = name, .summary = summary, .flags = std::move(own), .run = run};
  };
  const Flag id = {"ID", "", &flags->id, "As --detach or `smelt jobs` printed it", true};
  const Flag json = {"--json", "", &flags->outcome.json, "Print JSON"};
  const Flag limit = {"--limit", "N", &flags->limit, "The newest 50 by default; 0 for all"};
  const Flag timeout = {"--timeout", "SECONDS", &flags->timeout, "Give up after this long"};
  std::vector<Flag> to_fetch = {
      id, {"-o,--output", "OUT.onnx|BUNDLE", &flags->output, "Without it, only the report comes"}};
  AddGroup(to_fetch, "Reports", flags->outcome.Flags());
  return {
      .name = "jobs",
      .summary = "List a server's jobs; follow, fetch or cancel one",
      .examples =
          "  export SMELT_SERVER=smelt.internal:7433\n"
          "  id=$(smelt compile model.onnx --detach)\n"
          "  smelt jobs\n"
          "  smelt jobs fetch $id -o bundle",
      .subcommands = {command("list", "List your jobs, or as an admin all; the default",
                              {limit, json}, List),
                      command("show", "Say how a job stands", {id, json}, Show),
                      command("watch", "Print a line for each of a job's steps", {id, json}, Watch),
                      command("wait", "Wait for a job, and fail unless it succeeds",
                              {id, timeout, json}, Wait),
                      command("fetch", "Wait for a job, and write its result", to_fetch, Fetch),
                      command("cancel", "End a job", {id, json}, Cancel),
                      command("delete", "Forget a job that is done", {id}, Delete)},
      .default_subcommand = "list"};
}

}  // namespace smelt::cli
