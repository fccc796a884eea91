// From a request to a live job: answer from the cache, or queue the work.
#ifndef SERVER_SERVICE_JOBS_H_
#define SERVER_SERVICE_JOBS_H_

#include <memory>
#include <optional>
#include <string>

#include "server/service/job_request.h"
#include "server/service/live_jobs.h"
#include "server/service/solo.h"

namespace smelt::server {

struct Execution;
class WorkerPool;

struct Submitter {
  std::string identity;
  bool detaches = false;
  absl::Time deadline = absl::InfiniteFuture();
};

class Jobs {
 public:
  Jobs(const Config& config, Store& store, Metrics& metrics)
      : config_(config), store_(store), metrics_(metrics), live_(config, store, metrics) {}

  // The job is attached, and may have ended.
  absl::StatusOr<std::shared_ptr<LiveJob>> Accept(const Submitter& submitter, JobRequest request,
                                                  std::shared_ptr<WorkerPool> workers);

  LiveJobs& live() { return live_; }

 private:
  struct Lookup {
    std::string key;  // empty if the cache is not used
    std::optional<v1::JobResult> cached;
  };

  // Resolves the options, and checks that a job which has to run has its inputs.
  absl::StatusOr<Lookup> Prepare(JobRequest& request, WorkerPool& workers, Submission& submission);
  std::optional<v1::JobResult> Cached(const std::string& identity, const std::string& key);
  Outcome Produce(const Execution& execution, const std::string& key, Flight& flight);

  const Config& config_;
  Store& store_;
  Metrics& metrics_;
  Solo solo_;
  LiveJobs live_;
};

}  // namespace smelt::server

#endif  // SERVER_SERVICE_JOBS_H_
