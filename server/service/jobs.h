// A job's call from start to end: answer from the cache, or queue the work and report on it.
#ifndef SERVER_SERVICE_JOBS_H_
#define SERVER_SERVICE_JOBS_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "server/service/job_request.h"
#include "server/service/scheduler.h"

namespace smelt::server {

struct Execution;
class WorkerPool;

struct Caller {
  std::string identity;
  std::function<bool()> has_gone;
  std::function<void(const v1::JobEvent&)> send;
};

class Jobs {
 public:
  Jobs(const Config& config, Store& store, Metrics& metrics)
      : config_(config), store_(store), metrics_(metrics), scheduler_(config, metrics) {}

  // Returns the status that ends the call.
  absl::Status Run(const Caller& caller, JobRequest request, std::shared_ptr<WorkerPool> workers);

 private:
  // What the log says of a call.
  struct Record {
    std::string id;
    std::string cache = "off";
  };

  absl::Status Answer(const Caller& caller, JobRequest request, std::shared_ptr<WorkerPool> workers,
                      Record& record);
  std::optional<v1::JobResult> Cached(const std::string& identity, const std::string& key);
  Outcome Produce(const Execution& execution, const std::string& key, Flight& flight);

  const Config& config_;
  Store& store_;
  Metrics& metrics_;
  Scheduler scheduler_;
};

}  // namespace smelt::server

#endif  // SERVER_SERVICE_JOBS_H_
