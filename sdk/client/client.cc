#include "sdk/client/client.h"

#include <algorithm>
#include <map>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "sdk/client/bundle_destination.h"
#include "sdk/client/job_run.h"
#include "sdk/client/model_destination.h"

namespace smelt {
namespace {

using Digests = std::map<std::string, std::string>;  // of a result's files, by name
// Brings a result's files to their landing.
using Producer = std::function<absl::StatusOr<Digests>(const Landing&)>;

v1::SubmitJobRequest ToOptimize(const Job& job) {
  v1::SubmitJobRequest request;
  request.mutable_optimize()->set_output_name(FileName(job.output));
  return request;
}

v1::SubmitJobRequest ToCompile(const Job& job, std::string_view target) {
  v1::SubmitJobRequest request;
  request.mutable_compile()->set_target(ResolveTarget(target));
  if (job.measure) *request.mutable_compile()->mutable_measure() = *job.measure;
  return request;
}

// Where a private daemon's store is full, another daemon does the job with a store beside the
// output.
absl::StatusOr<Digests> Produce(Connection& connection, const Job& job,
                                const v1::SubmitJobRequest& request, const ModelFiles& files,
                                JobOutcome& outcome, const Landing& landing) {
  JobRun run(connection, job, outcome);
  absl::Status status = run.Run(request, files, landing);
  if (status.ok()) return run.digests();
  if (!connection.is_private() || !connection.options().temporary_store.empty() ||
      !IsDiskFull(status) || absl::StrContains(status.message(), Staging::kPrefix)) {
    return status;
  }
  ServerOptions options = connection.options();
  ABSL_ASSIGN_OR_RETURN(options.temporary_store, landing.staging->SparePath());
  ABSL_ASSIGN_OR_RETURN(const auto other, Connection::Open(std::move(options)));
  auto digests = Produce(*other, job, request, files, outcome, landing);
  outcome.report.add_warnings(
      absl::StrCat("the store is full, so the result is not kept there: ", status.message()));
  return digests;
}

absl::Status WriteModel(const Job& job, const ModelFiles& input, JobOutcome& outcome,
                        const Producer& produce) {
  ABSL_ASSIGN_OR_RETURN(Staging staging, StageModel(job.output, input));
  const std::string name = FileName(job.output);
  ABSL_ASSIGN_OR_RETURN(Digests digests, produce({&staging, FilesOfModel(job.output), name}));
  ABSL_ASSIGN_OR_RETURN(const PlacedModel placed,
                        CommitModel(staging, name, digests[name + ".data"], input));
  outcome.report.set_data_file(placed.data_file);
  for (const std::string& note : placed.notes) outcome.report.add_warnings(note);
  return absl::OkStatus();
}

absl::Status WriteBundle(const Job& job, const Producer& produce) {
  ABSL_ASSIGN_OR_RETURN(Staging staging, StageBundle(job.output));
  ABSL_RETURN_IF_ERROR(produce({&staging, FilesInBundle(job.output)}).status());
  return CommitBundle(staging);
}

absl::Status RunJob(Connection& connection, const Job& job, const v1::SubmitJobRequest& request,
                    JobOutcome& outcome) {
  ABSL_ASSIGN_OR_RETURN(const ModelFiles files, FindModelFiles(job.model));
  if (request.has_inspect()) return JobRun(connection, job, outcome).Run(request, files, {});
  const Producer produce = [&](const Landing& landing) {
    return Produce(connection, job, request, files, outcome, landing);
  };
  return request.has_compile() ? WriteBundle(job, produce)
                               : WriteModel(job, files, outcome, produce);
}

JobOutcome Run(Connection& connection, const Job& job, const v1::SubmitJobRequest& request) {
  JobOutcome outcome;
  outcome.status = RunJob(connection, job, request, outcome);
  return outcome;
}

absl::StatusOr<v1::Job> Submit(Connection& connection, const Job& job,
                               const v1::SubmitJobRequest& request) {
  if (connection.is_private()) {
    return absl::FailedPreconditionError(
        "a private daemon ends with its client, and so would a job");
  }
  ABSL_ASSIGN_OR_RETURN(const ModelFiles files, FindModelFiles(job.model));
  JobOutcome unused;
  return JobRun(connection, job, unused).Submit(request, files);
}

absl::Status FetchJob(Connection& connection, const v1::Job& known, const Job& job,
                      JobOutcome& outcome) {
  JobRun run(connection, job, outcome);
  if (job.output.empty()) return run.Fetch(known.id(), {});
  if (known.kind() == v1::Job::INSPECT) {
    return absl::FailedPreconditionError("an inspection has no files");
  }
  const Producer produce = [&](const Landing& landing) -> absl::StatusOr<Digests> {
    ABSL_RETURN_IF_ERROR(run.Fetch(known.id(), landing));
    return run.digests();
  };
  return known.kind() == v1::Job::COMPILE ? WriteBundle(job, produce)
                                          : WriteModel(job, {}, outcome, produce);
}

}  // namespace

absl::StatusOr<Client> Client::Connect(ServerOptions options) {
  ABSL_ASSIGN_OR_RETURN(auto connection, Connection::Open(std::move(options)));
  return Client(std::move(connection));
}

JobOutcome Client::Optimize(const Job& job) { return Run(*connection_, job, ToOptimize(job)); }

JobOutcome Client::Compile(const Job& job, std::string_view target) {
  return Run(*connection_, job, ToCompile(job, target));
}

JobOutcome Client::Inspect(const Job& job, std::string_view target) {
  v1::SubmitJobRequest request;
  request.mutable_inspect()->set_target(ResolveTarget(target));
  return Run(*connection_, job, request);
}

absl::StatusOr<v1::Job> Client::SubmitOptimize(const Job& job) {
  return Submit(*connection_, job, ToOptimize(job));
}

absl::StatusOr<v1::Job> Client::SubmitCompile(const Job& job, std::string_view target) {
  return Submit(*connection_, job, ToCompile(job, target));
}

JobOutcome Client::Fetch(const std::string& id, const Job& job) {
  JobOutcome outcome;
  const absl::StatusOr<v1::Job> known = GetJob(id);
  outcome.status = known.ok() ? FetchJob(*connection_, *known, job, outcome) : known.status();
  return outcome;
}

absl::StatusOr<v1::Job> Client::GetJob(const std::string& id) {
  return Retrier(*connection_)([&] { return connection_->GetJob(id); });
}

absl::StatusOr<std::vector<v1::Job>> Client::ListJobs(size_t most) {
  constexpr size_t kPage = 200;
  Retrier retry(*connection_);
  std::vector<v1::Job> jobs;
  v1::ListJobsRequest request;
  do {
    request.set_page_size(
        static_cast<int>(most == 0 ? kPage : std::min(kPage, most - jobs.size())));
    ABSL_ASSIGN_OR_RETURN(const auto page, retry([&] { return connection_->ListJobs(request); }));
    jobs.insert(jobs.end(), page.jobs().begin(), page.jobs().end());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty() && (most == 0 || jobs.size() < most));
  return jobs;
}

absl::StatusOr<v1::Job> Client::WaitJob(const std::string& id, absl::Duration time) {
  const absl::Time end = absl::Now() + time;
  return Retrier(*connection_)([&] { return connection_->WaitJob(id, end - absl::Now()); });
}

absl::StatusOr<v1::Job> Client::WatchJob(const std::string& id,
                                         const Connection::JobSink& on_change) {
  Retrier retry(*connection_);
  return AwaitJob(*connection_, retry, id, on_change);
}

absl::StatusOr<v1::Job> Client::CancelJob(const std::string& id) {
  return Retrier(*connection_)([&] { return connection_->CancelJob(id); });
}

absl::Status Client::DeleteJob(const std::string& id) {
  return Retrier(*connection_)([&] { return connection_->DeleteJob(id); });
}

absl::StatusOr<v1::JobOptions> Client::Resolve(const v1::JobOptions& options,
                                               std::string_view target) {
  v1::ResolveRequest request;
  *request.mutable_options() = options;
  if (options.has_verify()) request.mutable_options()->mutable_verify()->clear_inputs();
  for (auto& [name, tensor] : *request.mutable_options()->mutable_calibration())
    tensor.clear_data();
  request.set_target(ResolveTarget(target));
  Retrier retry(*connection_);
  ABSL_ASSIGN_OR_RETURN(const auto response, retry([&] { return connection_->Resolve(request); }));
  return response.options();
}

absl::StatusOr<v1::DescribeResponse> Client::Describe() {
  return Retrier(*connection_)([this] { return connection_->Describe(); });
}

absl::StatusOr<v1::ReloadResponse> Client::Reload() {
  return Retrier(*connection_)([this] { return connection_->Reload(); });
}

}  // namespace smelt
