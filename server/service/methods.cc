#include "server/service/methods.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "server/service/blob_calls.h"
#include "server/service/daemon.h"
#include "server/service/job_calls.h"

namespace smelt::server {
namespace {

template <typename Request>
absl::StatusOr<Request> Receive(Visit& visit) {
  Request request;
  if (visit.Read(request)) return request;
  return absl::InvalidArgumentError(absl::StrCat("the call has no valid ", request.GetTypeName()));
}

template <typename Request, typename Response>
absl::Status Answer(Daemon& daemon, Visit& visit,
                    absl::StatusOr<Response> (*answer)(Daemon&, Visit&, const Request&)) {
  ABSL_ASSIGN_OR_RETURN(const Request request, Receive<Request>(visit));
  ABSL_ASSIGN_OR_RETURN(const Response response, answer(daemon, visit, request));
  visit.Write(response);
  return absl::OkStatus();
}

template <auto kAnswer>
absl::Status Unary(Daemon& daemon, Visit& visit) {
  return Answer(daemon, visit, kAnswer);
}

JobCalls JobsOf(Daemon& daemon, Visit& visit) {
  return {daemon.live_jobs(), visit.identity(), daemon.IsAdmin(visit.identity()),
          [&visit] { return visit.HasGone(); }};
}

template <typename Request>
absl::Status RunJob(Daemon& daemon, Visit& visit) {
  ABSL_ASSIGN_OR_RETURN(const Request message, Receive<Request>(visit));
  ABSL_ASSIGN_OR_RETURN(JobRequest request, ToJobRequest(message, daemon.config()));
  const Submitter submitter = {.identity = visit.identity(), .deadline = visit.deadline()};
  ABSL_ASSIGN_OR_RETURN(const auto job, daemon.AcceptJob(submitter, std::move(request)));
  return JobsOf(daemon, visit).SendEvents(job, [&](const v1::JobEvent& event) {
    visit.Write(event);
  });
}

absl::StatusOr<v1::ResolveResponse> Resolve(Daemon& daemon, Visit&,
                                            const v1::ResolveRequest& request) {
  return daemon.Resolve(request);
}

absl::StatusOr<v1::DescribeResponse> Describe(Daemon& daemon, Visit& visit,
                                              const v1::DescribeRequest&) {
  return daemon.Describe(visit.identity());
}

absl::StatusOr<v1::Job> SubmitJob(Daemon& daemon, Visit& visit,
                                  const v1::SubmitJobRequest& message) {
  ABSL_ASSIGN_OR_RETURN(JobRequest request, ToJobRequest(message, daemon.config()));
  const Submitter submitter = {.identity = visit.identity(), .detaches = true};
  ABSL_ASSIGN_OR_RETURN(const auto job, daemon.AcceptJob(submitter, std::move(request)));
  daemon.live_jobs().Detach(*job);
  return daemon.live_jobs().Snapshot(*job);
}

absl::StatusOr<v1::Job> GetJob(Daemon& daemon, Visit& visit, const v1::GetJobRequest& request) {
  return JobsOf(daemon, visit).Get(request.id());
}

absl::StatusOr<v1::ListJobsResponse> ListJobs(Daemon& daemon, Visit& visit,
                                              const v1::ListJobsRequest& request) {
  return JobsOf(daemon, visit).List(request);
}

absl::StatusOr<v1::Job> WaitJob(Daemon& daemon, Visit& visit, const v1::WaitJobRequest& request) {
  const absl::Duration time = request.has_timeout()
                                  ? absl::Seconds(request.timeout().seconds()) +
                                        absl::Nanoseconds(request.timeout().nanos())
                                  : absl::InfiniteDuration();
  return JobsOf(daemon, visit).Watch(request.id(), time, [](const v1::Job&) {});
}

absl::Status WatchJob(Daemon& daemon, Visit& visit) {
  ABSL_ASSIGN_OR_RETURN(const auto request, Receive<v1::WatchJobRequest>(visit));
  const auto write = [&](const v1::Job& job) { visit.Write(job); };
  return JobsOf(daemon, visit).Watch(request.id(), absl::InfiniteDuration(), write).status();
}

absl::StatusOr<v1::Job> CancelJob(Daemon& daemon, Visit& visit,
                                  const v1::CancelJobRequest& request) {
  return JobsOf(daemon, visit).Cancel(request.id());
}

absl::StatusOr<v1::DeleteJobResponse> DeleteJob(Daemon& daemon, Visit& visit,
                                                const v1::DeleteJobRequest& request) {
  ABSL_RETURN_IF_ERROR(JobsOf(daemon, visit).Delete(request.id()));
  return v1::DeleteJobResponse();
}

BlobCalls BlobsOf(Daemon& daemon, const std::string& identity) {
  return {daemon.config(), daemon.store(), daemon.metrics(), identity};
}

absl::StatusOr<v1::FindMissingResponse> FindMissing(Daemon& daemon, Visit& visit,
                                                    const v1::FindMissingRequest& request) {
  return BlobsOf(daemon, visit.identity()).FindMissing(request);
}

absl::StatusOr<v1::OfferChunksResponse> OfferChunks(Daemon& daemon, Visit& visit,
                                                    const v1::OfferChunksRequest& request) {
  return BlobsOf(daemon, visit.identity()).OfferChunks(request);
}

absl::Status Upload(Daemon& daemon, Visit& visit) {
  v1::UploadResponse response;
  const auto read = [&](v1::UploadRequest& next) { return visit.Read(next); };
  ABSL_RETURN_IF_ERROR(BlobsOf(daemon, visit.identity()).Upload(read, response));
  visit.Write(response);
  return absl::OkStatus();
}

absl::Status Download(Daemon& daemon, Visit& visit) {
  ABSL_ASSIGN_OR_RETURN(const auto request, Receive<v1::DownloadRequest>(visit));
  const auto write = [&](const v1::DownloadResponse& next) { return visit.Write(next); };
  return BlobsOf(daemon, visit.identity()).Download(request, write);
}

absl::StatusOr<v1::ReloadResponse> Reload(Daemon& daemon, Visit& visit, const v1::ReloadRequest&) {
  const std::string& identity = visit.identity();
  if (!daemon.IsAdmin(identity)) {
    return absl::PermissionDeniedError("'" + identity + "' is not an admin of this server");
  }
  ABSL_RETURN_IF_ERROR(daemon.Reload());
  v1::ReloadResponse response;
  *response.mutable_plugins() = daemon.Describe(identity).catalog().plugins();
  return response;
}

struct Method {
  std::string_view service;
  const char* name;
  absl::Status (*handler)(Daemon&, Visit&);
  MethodTraits traits = {};
};

constexpr MethodTraits kStartsJob = {.starts_job = true};
constexpr MethodTraits kFollowsJob = {.finishes_earlier_work = true};

constexpr Method kMethods[] = {
    {"Optimizer", "Optimize", RunJob<v1::OptimizeRequest>, kStartsJob},
    {"Optimizer", "Compile", RunJob<v1::CompileRequest>, kStartsJob},
    {"Optimizer", "Inspect", RunJob<v1::InspectRequest>, kStartsJob},
    {"Optimizer", "Resolve", Unary<Resolve>},
    {"Optimizer", "Describe", Unary<Describe>},
    {"Jobs", "SubmitJob", Unary<SubmitJob>, kStartsJob},
    {"Jobs", "GetJob", Unary<GetJob>, kFollowsJob},
    {"Jobs", "ListJobs", Unary<ListJobs>, kFollowsJob},
    {"Jobs", "WaitJob", Unary<WaitJob>, kFollowsJob},
    {"Jobs", "WatchJob", WatchJob, kFollowsJob},
    {"Jobs", "CancelJob", Unary<CancelJob>, kFollowsJob},
    {"Jobs", "DeleteJob", Unary<DeleteJob>},
    {"Blobs", "FindMissing", Unary<FindMissing>},
    {"Blobs", "OfferChunks", Unary<OfferChunks>},
    {"Blobs", "Upload", Upload, {.is_transfer = true}},
    {"Blobs", "Download", Download, {.is_transfer = true, .finishes_earlier_work = true}},
    {"Admin", "Reload", Unary<Reload>},
};

}  // namespace

std::vector<std::unique_ptr<FrontService>> MakeServices(Front& front) {
  std::vector<std::unique_ptr<FrontService>> services;
  std::string_view last;
  for (const Method& method : kMethods) {
    if (std::exchange(last, method.service) != method.service) {
      services.push_back(std::make_unique<FrontService>(front, absl::StrCat("smelt.v1.", last)));
    }
    services.back()->Add(method.name, method.traits,
                         [&](Visit& visit) { return method.handler(front.daemon, visit); });
  }
  return services;
}

}  // namespace smelt::server
