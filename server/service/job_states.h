// A job's id, and the changes of its state, on the message that callers see.
#ifndef SERVER_SERVICE_JOB_STATES_H_
#define SERVER_SERVICE_JOB_STATES_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "server/service/config.h"
#include "smelt/v1/jobs.pb.h"

namespace smelt::server {

// Ids sort by their age, so a list of jobs needs only their names to be in order.
std::string NewJobId(absl::Time now);
// Less than any id from this time on.
std::string FirstJobIdAt(absl::Time time);
// Only such text may become part of a path.
bool IsJobId(std::string_view text);
absl::Status UnknownJob(std::string_view id);

void SetProgress(const v1::Progress& progress, v1::Job& job);
void SetEnd(v1::Job::State state, const absl::Status& status, absl::Time time, const Config& config,
            v1::Job& job);
absl::Status StatusOf(const v1::Job& job);
bool HasExpired(const v1::Job& job);

google::protobuf::Timestamp ToTimestamp(absl::Time time);
absl::Time ToTime(const google::protobuf::Timestamp& timestamp);

}  // namespace smelt::server

#endif  // SERVER_SERVICE_JOB_STATES_H_
