// Runs a bundle on made-up inputs, and says how that went.
#ifndef SERVER_PIPELINE_JOB_MEASUREMENT_H_
#define SERVER_PIPELINE_JOB_MEASUREMENT_H_

#include <string>

#include "absl/status/statusor.h"
#include "smelt/v1/report.pb.h"

namespace smelt::server {

// For a process that does nothing else. An error says what is wrong with `options`.
absl::StatusOr<v1::Measurement> MeasureBundle(const std::string& folder,
                                              const v1::MeasureOptions& options);

}  // namespace smelt::server

#endif  // SERVER_PIPELINE_JOB_MEASUREMENT_H_
