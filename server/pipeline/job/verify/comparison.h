#ifndef SERVER_PIPELINE_JOB_VERIFY_COMPARISON_H_
#define SERVER_PIPELINE_JOB_VERIFY_COMPARISON_H_

#include <span>

#include "absl/status/status.h"
#include "server/pipeline/job/verify/bundle_runner.h"
#include "server/pipeline/job/verify/trials.h"
#include "smelt/v1/report.pb.h"

namespace smelt::server {

// Runs every trial, and adds its errors to `report`, whose tolerance is set. Fails, naming the
// worst output, unless all are within it. `original` gives the outputs' names.
absl::Status CompareOnTrials(const Runner& run, std::span<const Trial> trials,
                             const Graph& original, v1::VerificationReport& report);

// Looser for a model that is quantized or computes in 16 bits, where one rounding that goes the
// other way is a large step.
double DefaultTolerance(const Graph& original, v1::Precision precision);

}  // namespace smelt::server

#endif  // SERVER_PIPELINE_JOB_VERIFY_COMPARISON_H_
