#include "server/service/measuring.h"

#include <filesystem>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "server/service/metrics.h"

namespace smelt::server {
namespace {

// As for a job: a worker that something outside killed is no fault of the bundle's.
constexpr int kAttempts = 3;

absl::Status LayOut(const Execution& run, const v1::JobResult& result, const std::string& folder) {
  for (const v1::ResultFile& file : result.files()) {
    const std::filesystem::path path = std::filesystem::path(folder) / file.name();
    ABSL_RETURN_IF_ERROR(CreateFolders(path.parent_path()));
    ABSL_RETURN_IF_ERROR(file.has_blob() ? run.store.Pin(run.identity, IdOf(file.blob()), path)
                                         : WriteFile(path, file.data()));
  }
  return absl::OkStatus();
}

// A new worker's memory holds nothing of earlier jobs.
absl::StatusOr<worker::Done> RunAlone(const Execution& run, const worker::Job& job,
                                      const Flight& flight) {
  ABSL_ASSIGN_OR_RETURN(const auto worker, run.workers.StartSpare());
  const int64_t seconds = run.config.max_measure_seconds;
  absl::Time deadline = absl::InfiniteFuture();
  const Interrupt interrupt = [&] {
    if (flight.abandoned()) return absl::CancelledError("was stopped");
    if (absl::Now() < deadline) return absl::OkStatus();
    return absl::DeadlineExceededError(
        absl::StrCat("reached the server's limit of ", seconds, " s a measurement"));
  };
  absl::StatusOr<worker::Done> done;
  ABSL_RETURN_IF_ERROR(run.solo.Run(interrupt, [&] {
    const absl::Time start = absl::Now();
    deadline = start + TimeLimit(seconds);
    done = worker->Run(job, interrupt, [](const worker::Event&) {});
    run.metrics.measure_seconds.Increment(absl::ToDoubleSeconds(absl::Now() - start));
  }));
  if (done.ok()) return done;
  return absl::Status(done.status().code(), absl::StrCat("the worker ", done.status().message()));
}

}  // namespace

Outcome Measure(const Execution& execution, v1::JobResult result, Flight& flight) {
  v1::Progress progress;
  progress.set_step("measure");
  flight.set_progress(progress);
  const TemporaryPath folder = execution.store.Scratch();
  if (absl::Status laid = LayOut(execution, result, folder.path()); !laid.ok()) return {laid};
  worker::Job job;
  job.set_output_dir(folder.path());
  *job.mutable_measure() = *execution.request.measure;

  absl::StatusOr<worker::Done> done = RunAlone(execution, job, flight);
  for (int attempt = 1; attempt < kAttempts && absl::IsAborted(done.status()); ++attempt) {
    done = RunAlone(execution, job, flight);
  }
  if (done.ok() && done->has_failure()) {
    result.clear_files();
    *result.mutable_failure() = done->failure();
    return {absl::InvalidArgumentError(done->failure().message()), std::move(result)};
  }
  v1::Measurement& measurement = *result.mutable_measurement();
  if (done.ok()) {
    measurement = done->measurement();
  } else {
    measurement.set_not_measured(done.status().message());
  }
  const bool has_figures = measurement.not_measured().empty();
  execution.metrics.measurements.Add({{"result", has_figures ? "measured" : "not_measured"}})
      .Increment();
  return {absl::OkStatus(), std::move(result)};
}

}  // namespace smelt::server
