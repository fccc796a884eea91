// The calls that start, follow and end one caller's jobs, without the transport.
#ifndef SERVER_SERVICE_JOB_CALLS_H_
#define SERVER_SERVICE_JOB_CALLS_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/service/live_jobs.h"

namespace smelt::server {

class JobCalls {
 public:
  using JobSink = std::function<void(const v1::Job&)>;

  JobCalls(LiveJobs& live, std::string identity, bool is_admin, std::function<bool()> has_gone)
      : live_(live),
        identity_(std::move(identity)),
        is_admin_(is_admin),
        has_gone_(std::move(has_gone)) {}

  // For a job that Jobs::Accept has just returned. Gives the status that ends Optimizer's call.
  absl::Status SendEvents(const std::shared_ptr<LiveJob>& job,
                          const std::function<void(const v1::JobEvent&)>& send) const;

  absl::StatusOr<v1::Job> Get(const std::string& id) const;
  absl::StatusOr<v1::ListJobsResponse> List(const v1::ListJobsRequest& request) const;
  // Gives the job to `on_change` until it is done or the time is up, and returns the last.
  absl::StatusOr<v1::Job> Watch(const std::string& id, absl::Duration time,
                                const JobSink& on_change) const;
  absl::StatusOr<v1::Job> Cancel(const std::string& id) const;
  absl::Status Delete(const std::string& id) const;

 private:
  std::shared_ptr<LiveJob> FindLive(const std::string& id) const;
  absl::StatusOr<std::vector<std::string>> Owners() const;
  absl::StatusOr<v1::Job> FindRecord(const std::string& id) const;
  // Without the files of another identity's job.
  v1::Job Shown(v1::Job job) const;
  // `next` gives the job after waiting for at most its argument.
  absl::StatusOr<v1::Job> Follow(const std::function<absl::StatusOr<v1::Job>(absl::Duration)>& next,
                                 absl::Duration period, absl::Duration time,
                                 const JobSink& on_change) const;
  absl::StatusOr<v1::Job> FollowAttached(LiveJob& job, absl::Duration time,
                                         const JobSink& on_change) const;

  LiveJobs& live_;
  const std::string identity_;
  const bool is_admin_;
  const std::function<bool()> has_gone_;
};

}  // namespace smelt::server

#endif  // SERVER_SERVICE_JOB_CALLS_H_
