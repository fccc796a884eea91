// A job's failure travels inside an absl::Status, so that the status macros can carry it.
#ifndef SERVER_PIPELINE_JOB_FAILURE_H_
#define SERVER_PIPELINE_JOB_FAILURE_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "smelt/v1/report.pb.h"

namespace smelt::server {

absl::Status ToStatus(const v1::Failure& failure);

// `status` as a failure of this kind, with `context` before its message. One that is ok, or that
// holds a failure already, stays as it is.
absl::Status Blame(v1::Failure::Kind kind, const absl::Status& status,
                   std::string_view context = "");

// A status that nobody was blamed for is an internal failure.
v1::Failure ToFailure(const absl::Status& status);

// Protobuf's strings must be UTF-8, and names from a model need not be.
std::string AsUtf8(std::string_view text);

}  // namespace smelt::server

#endif  // SERVER_PIPELINE_JOB_FAILURE_H_
