#include "server/service/jobs.h"

#include "absl/status/status_macros.h"
#include "absl/time/clock.h"
#include "server/pipeline/resolve/resolve.h"
#include "server/service/execution.h"
#include "server/service/job_states.h"
#include "server/service/log.h"
#include "server/service/measuring.h"
#include "server/store/layout.h"

namespace smelt::server {
namespace {

Submission ToSubmission(const Submitter& submitter, const JobRequest& request) {
  Submission submission = {.is_recorded = submitter.detaches || request.tracking.resumable(),
                           .deadline = submitter.deadline,
                           .inputs = request.InputBlobs(),
                           .target = request.target,
                           .model_sha256 = request.model.sha256};
  const absl::Time now = absl::Now();
  const bool optimizes = request.target == kOnnxTarget;
  v1::Job& job = submission.job;
  job.set_id(NewJobId(now));
  job.set_identity(submitter.identity);
  job.set_kind(optimizes               ? v1::Job::OPTIMIZE
               : request.only_inspects ? v1::Job::INSPECT
                                       : v1::Job::COMPILE);
  if (!optimizes) job.set_target(request.target);
  job.set_label(request.tracking.label());
  job.set_detached(submitter.detaches);
  *job.mutable_create_time() = ToTimestamp(now);
  return submission;
}

}  // namespace

absl::StatusOr<std::shared_ptr<LiveJob>> Jobs::Accept(const Submitter& submitter,
                                                      JobRequest request,
                                                      std::shared_ptr<WorkerPool> workers) {
  Submission submission = ToSubmission(submitter, request);
  absl::StatusOr<Lookup> lookup = Prepare(request, *workers, submission);
  if (!lookup.ok()) {
    live_.LogEnd(submission, lookup.status());
    return lookup.status();
  }
  if (lookup->cached && !request.measure) {
    return live_.StartEnded(std::move(submission), {absl::OkStatus(), std::move(lookup->cached)});
  }
  const std::string id = submission.job.id();
  // Each measurement is a new one.
  const std::string shared_key = lookup->key.empty() || request.measure ? id : lookup->key;
  auto run = [this, key = lookup->key, identity = submitter.identity, request = std::move(request),
              workers = std::move(workers)](Flight& flight) {
    const Execution execution = {config_, store_, metrics_, *workers, solo_, identity, request};
    Outcome outcome = Produce(execution, key, flight);
    return outcome.status.ok() && request.measure
               ? Measure(execution, *std::move(outcome.result), flight)
               : outcome;
  };
  return live_.Start(std::move(submission), {id, submitter.identity, shared_key, std::move(run)});
}

absl::StatusOr<Jobs::Lookup> Jobs::Prepare(JobRequest& request, WorkerPool& workers,
                                           Submission& submission) {
  const std::string& identity = submission.job.identity();
  ABSL_ASSIGN_OR_RETURN(request.options,
                        ResolveOptions(workers.catalog(), request.options, request.target));
  Lookup lookup;
  if (!request.no_cache) {
    ABSL_ASSIGN_OR_RETURN(const std::string tools,
                          workers.ToolsFor(request.target, request.options.fallback()));
    lookup.key = CacheKey(request, workers.fingerprint() + tools);
    lookup.cached = Cached(identity, lookup.key);
    submission.cache = lookup.cached ? "hit" : "miss";
    if (lookup.cached) return lookup;
  }
  for (const BlobId& blob : request.InputBlobs()) {
    ABSL_RETURN_IF_ERROR(store_.FindInput(identity, blob));
  }
  return lookup;
}

// A result that lacks one of its blobs is a miss.
std::optional<v1::JobResult> Jobs::Cached(const std::string& identity, const std::string& key) {
  const absl::StatusOr<std::string> bytes = store_.GetSmall(identity, layout::kResults, key);
  v1::JobResult result;
  if (!bytes.ok() || !result.ParseFromString(*bytes)) return std::nullopt;
  const auto lacks = [&](const v1::Blob& blob) { return !store_.Find(identity, IdOf(blob)).ok(); };
  for (const auto* files : {&result.files(), &result.debug_files()}) {
    for (const v1::ResultFile& file : *files) {
      if (file.has_blob() && lacks(file.blob())) return std::nullopt;
    }
  }
  if (result.has_report_blob() && lacks(result.report_blob())) return std::nullopt;
  result.set_cached(true);
  return result;
}

Outcome Jobs::Produce(const Execution& execution, const std::string& key, Flight& flight) {
  if (execution.request.no_cache) return Execute(execution, flight);
  // An equal job may have ended between the caller's lookup and its joining the queue.
  if (auto cached = Cached(execution.identity, key)) return {absl::OkStatus(), std::move(cached)};
  Outcome outcome = Execute(execution, flight);
  if (!outcome.status.ok()) return outcome;
  // A worker that started after an upgrade has other tools than the lookup assumed.
  const std::string true_key =
      CacheKey(execution.request, execution.workers.fingerprint() + outcome.tools);
  const absl::Status stored = store_.PutSmall(execution.identity, layout::kResults, true_key,
                                              outcome.result->SerializeAsString());
  if (absl::IsUnavailable(stored)) return {stored};  // the bucket lacks it
  if (!stored.ok()) {
    Log(Severity::kWarning, "not_cached", {{"job_id", flight.id()}, {"error", stored.message()}});
  }
  return outcome;
}

}  // namespace smelt::server
