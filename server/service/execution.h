// One run of a job: lay out its files, let a worker at them, and store what comes out.
#ifndef SERVER_SERVICE_EXECUTION_H_
#define SERVER_SERVICE_EXECUTION_H_

#include <string>

#include "server/service/config.h"
#include "server/service/job_request.h"
#include "server/service/scheduler.h"
#include "server/service/worker_pool.h"
#include "server/store/store.h"

namespace smelt::server {

struct Execution {
  const Config& config;
  Store& store;
  Metrics& metrics;
  WorkerPool& workers;
  Solo& solo;
  const std::string& identity;
  const JobRequest& request;
};

Outcome Execute(const Execution& execution, Flight& flight);

}  // namespace smelt::server

#endif  // SERVER_SERVICE_EXECUTION_H_
