#include "server/service/execution.h"

#include <fcntl.h>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "server/service/metrics.h"

namespace smelt::server {
namespace {

// For the files, and again for the report: well inside gRPC's default limit on a message.
constexpr int64_t kInlineBytes = 256 << 10;
// A worker that something outside killed is no fault of the job's.
constexpr int kAttempts = 3;

absl::StatusCode CodeOf(v1::Failure::Kind kind) {
  switch (kind) {
    case v1::Failure::INVALID_OPTIONS:
    case v1::Failure::INVALID_MODEL:
      return absl::StatusCode::kInvalidArgument;
    case v1::Failure::UNSUPPORTED:
      return absl::StatusCode::kUnimplemented;
    case v1::Failure::NOT_VERIFIED:
      return absl::StatusCode::kFailedPrecondition;
    case v1::Failure::LIMIT_EXCEEDED:
      return absl::StatusCode::kResourceExhausted;
    default:
      return absl::StatusCode::kInternal;
  }
}

// Files are named by their digests, never by what a model calls them.
absl::StatusOr<worker::Job> LayOut(const Execution& run, const std::string& folder) {
  const JobRequest& request = run.request;
  worker::Job job;
  job.set_output_dir(folder + "/out");
  ABSL_RETURN_IF_ERROR(CreateFolders(job.output_dir()));
  job.set_model_path(folder + "/model");
  // An error stops nothing, so that one attempt finds all the damaged blobs.
  absl::Status status = request.model_data
                            ? WriteFile(job.model_path(), *request.model_data)
                            : run.store.Pin(run.identity, request.model, job.model_path());
  for (const auto& [location, blob] : request.external_data) {
    const std::string path = absl::StrCat(folder, "/", blob.sha256);
    status.Update(run.store.Pin(run.identity, blob, path));
    (*job.mutable_external_data())[location] = path;
  }
  ABSL_RETURN_IF_ERROR(status);
  job.set_model_is_text(request.model_is_text);
  job.set_model_sha256(request.model.sha256);
  job.set_target(request.target);
  job.set_only_inspects(request.only_inspects);
  *job.mutable_options() = request.options;
  if (!request.output_name.empty()) job.set_output_name(request.output_name);
  return job;
}

// A worker that is lost leaves the last progress that it reported, and perhaps where it crashed.
Outcome LostWorker(const absl::Status& cause, const v1::Progress& last, const worker::Crash& crash,
                   const Config& config) {
  const bool in_plugin = !last.plugin().empty();
  std::string message =
      in_plugin ? absl::StrCat("the plugin '", last.plugin(), "' ") : std::string("the worker ");
  absl::StrAppend(&message, cause.message());
  if (!last.step().empty()) absl::StrAppend(&message, " in '", last.step(), "'");
  const std::string& node = crash.node();
  if (!node.empty()) absl::StrAppend(&message, " at ", node);
  if (absl::IsResourceExhausted(cause) && config.worker_memory > 0) {
    absl::StrAppend(&message, "; the server's limit is ", config.worker_memory, " bytes");
  }

  Outcome outcome = {
      absl::Status(absl::IsAborted(cause) ? absl::StatusCode::kInternal : cause.code(), message),
      v1::JobResult()};
  v1::Failure& failure = *outcome.result->mutable_failure();
  const bool past_limit = absl::IsResourceExhausted(cause) || absl::IsDeadlineExceeded(cause);
  failure.set_kind(past_limit  ? v1::Failure::LIMIT_EXCEEDED
                   : in_plugin ? v1::Failure::PLUGIN_FAILED
                               : v1::Failure::INTERNAL);
  for (const std::string& frame : crash.backtrace()) {
    failure.add_backtrace(absl::CEscape(frame));
    absl::StrAppend(&message, "\n  ", absl::CEscape(frame));
  }
  failure.set_message(message);
  failure.set_node(node);
  failure.set_plugin(last.plugin());
  if (in_plugin) failure.set_pass(last.step());
  return outcome;
}

absl::Status Adopt(const Execution& run, const std::string& path, v1::Blob& blob) {
  ABSL_ASSIGN_OR_RETURN(const BlobId id, run.store.Adopt(run.identity, path));
  blob = BlobOf(id);
  return absl::OkStatus();
}

absl::StatusOr<v1::JobResult> Collect(const Execution& run, const std::string& folder,
                                      worker::Done& done) {
  v1::JobResult result;
  int64_t inline_room = kInlineBytes;
  const auto collect = [&](const std::string& name, v1::ResultFile& file) -> absl::Status {
    const std::string path = absl::StrCat(folder, "/", name);
    ABSL_ASSIGN_OR_RETURN(const File content, File::Open(path, O_RDONLY));
    const int64_t size = content.Size();
    file.set_name(name);
    if (size > inline_room) return Adopt(run, path, *file.mutable_blob());
    inline_room -= size;
    return content.Read(size, *file.mutable_data());
  };
  for (const std::string& name : done.files()) {
    ABSL_RETURN_IF_ERROR(collect(name, *result.add_files()));
  }
  for (const std::string& name : done.debug_files()) {
    ABSL_RETURN_IF_ERROR(collect(name, *result.add_debug_files()));
  }
  if (done.report().ByteSizeLong() <= kInlineBytes) {
    result.mutable_report()->Swap(done.mutable_report());
  } else {
    const TemporaryPath report = run.store.Scratch();
    ABSL_RETURN_IF_ERROR(WriteFile(report.path(), done.report().SerializeAsString()));
    ABSL_RETURN_IF_ERROR(Adopt(run, report.path(), *result.mutable_report_blob()));
  }
  if (done.has_failure()) *result.mutable_failure() = done.failure();
  return result;
}

Outcome Finish(const Execution& run, const std::string& folder, worker::Done& done) {
  run.metrics.CountPasses(done.report());
  absl::StatusOr<v1::JobResult> result = Collect(run, folder, done);
  Outcome outcome = {.status = result.status(), .tools = done.tools()};
  if (result.ok()) outcome.result = *std::move(result);
  if (done.has_failure())
    outcome.status = {CodeOf(done.failure().kind()), done.failure().message()};
  return outcome;
}

// Another worker runs the job up to the pass that has crashed.
void AddReproducer(const Execution& run, uint64_t pass_run, const Interrupt& interrupt,
                   v1::JobResult& result) {
  const TemporaryPath folder = run.store.Scratch();
  absl::StatusOr<worker::Job> job = LayOut(run, folder.path());
  if (!job.ok()) return;
  job->set_crashed_run(pass_run);
  absl::StatusOr<worker::Done> done =
      run.workers.Run(*job, run.solo, interrupt, [](const worker::Event&) {});
  if (!done.ok()) return;
  done->clear_files();
  absl::StatusOr<v1::JobResult> before = Collect(run, job->output_dir(), *done);
  if (before.ok()) result.mutable_debug_files()->Swap(before->mutable_debug_files());
}

}  // namespace

Outcome Execute(const Execution& execution, Flight& flight) {
  const int64_t seconds = execution.config.max_job_seconds;
  const absl::Time deadline = execution.solo.Now() + TimeLimit(seconds);
  const Interrupt interrupt = [&] {
    if (flight.abandoned()) return absl::CancelledError("was stopped");
    if (execution.solo.Now() < deadline) return absl::OkStatus();
    return absl::DeadlineExceededError(
        absl::StrCat("reached the server's limit of ", seconds, " s a job"));
  };

  for (int attempt = 1;; ++attempt) {
    const TemporaryPath folder = execution.store.Scratch();
    const absl::StatusOr<worker::Job> job = LayOut(execution, folder.path());
    if (!job.ok()) return {job.status()};
    v1::Progress last;
    worker::Crash crash;
    absl::StatusOr<worker::Done> done =
        execution.workers.Run(*job, execution.solo, interrupt, [&](const worker::Event& event) {
          if (event.has_crash()) crash = event.crash();
          if (event.has_progress()) flight.set_progress(last = event.progress());
        });
    absl::Status inputs;
    for (const BlobId& blob : execution.request.InputBlobs()) {
      inputs.Update(execution.store.borrowed().CheckUnchanged(blob));
    }
    if (!inputs.ok()) return {inputs};
    if (done.ok()) return Finish(execution, job->output_dir(), *done);
    if (!absl::IsAborted(done.status()) || attempt == kAttempts) {
      Outcome outcome = LostWorker(done.status(), last, crash, execution.config);
      if (crash.pass_run() > 0)
        AddReproducer(execution, crash.pass_run(), interrupt, *outcome.result);
      return outcome;
    }
  }
}

}  // namespace smelt::server
