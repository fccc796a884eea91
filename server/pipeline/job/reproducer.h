#ifndef SERVER_PIPELINE_JOB_REPRODUCER_H_
#define SERVER_PIPELINE_JOB_REPRODUCER_H_

#include <span>

#include "server/pipeline/job/job.h"
#include "server/pipeline/job/pass_manager.h"
#include "server/pipeline/job/session.h"

namespace smelt::server {

// Adds to `result` the graph as it was before the last of `runs`, and the rest of the pipeline. A
// lowered graph is no ONNX model, so for a backend pass it is the graph before lowering, and all
// the backend stages. If that fails, the report says why.
void WriteReproducer(const JobSetup& setup, std::span<const PassRun> runs, JobResult& result);

}  // namespace smelt::server

#endif  // SERVER_PIPELINE_JOB_REPRODUCER_H_
