// Times a job's bundle, in a new worker that has the machine to itself.
#ifndef SERVER_SERVICE_MEASURING_H_
#define SERVER_SERVICE_MEASURING_H_

#include "server/service/execution.h"

namespace smelt::server {

// Adds the measurement to `result`, or why there is none. Only wrong sizes fail the job.
Outcome Measure(const Execution& execution, v1::JobResult result, Flight& flight);

}  // namespace smelt::server

#endif  // SERVER_SERVICE_MEASURING_H_
