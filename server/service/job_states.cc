#include "server/service/job_states.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "google/protobuf/util/time_util.h"
#include "sdk/support/file.h"

namespace smelt::server {
namespace {

using google::protobuf::util::TimeUtil;

constexpr size_t kIdDigits = 20;
// A longer life would pass the last year that a timestamp can have.
constexpr absl::Duration kLongestLife = absl::Hours(24 * 365 * 1000);

}  // namespace

std::string FirstJobIdAt(absl::Time time) {
  return absl::StrFormat("%013x", std::max<int64_t>(0, absl::ToUnixMicros(time)));
}

std::string NewJobId(absl::Time now) {
  return (FirstJobIdAt(now) + RandomName()).substr(0, kIdDigits);
}

bool IsJobId(std::string_view text) {
  return text.size() == kIdDigits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

absl::Status UnknownJob(std::string_view id) {
  if (!IsJobId(id)) {
    return absl::NotFoundError(
        absl::StrCat("there is no such job: an id has ", kIdDigits, " hexadecimal digits"));
  }
  return absl::NotFoundError(
      absl::StrCat("this identity has no job ", id, "; its record may have expired"));
}

void SetProgress(const v1::Progress& progress, v1::Job& job) {
  job.set_state(progress.queue_position() > 0 ? v1::Job::QUEUED : v1::Job::RUNNING);
  *job.mutable_progress() = progress;
}

void SetEnd(v1::Job::State state, const absl::Status& status, absl::Time time, const Config& config,
            v1::Job& job) {
  job.set_state(state);
  job.set_done(true);
  job.clear_progress();
  *job.mutable_end_time() = ToTimestamp(time);
  if (const absl::Duration life = TimeLimit(config.record_seconds); life < kLongestLife) {
    *job.mutable_expire_time() = ToTimestamp(time + life);
  }
  if (status.ok()) return;
  job.mutable_error()->set_code(status.raw_code());
  job.mutable_error()->set_message(status.message());
}

absl::Status StatusOf(const v1::Job& job) {
  return {static_cast<absl::StatusCode>(job.error().code()), job.error().message()};
}

bool HasExpired(const v1::Job& job) {
  return job.has_expire_time() && ToTime(job.expire_time()) <= absl::Now();
}

google::protobuf::Timestamp ToTimestamp(absl::Time time) {
  return TimeUtil::MicrosecondsToTimestamp(absl::ToUnixMicros(time));
}

absl::Time ToTime(const google::protobuf::Timestamp& timestamp) {
  return absl::FromUnixMicros(TimeUtil::TimestampToMicroseconds(timestamp));
}

}  // namespace smelt::server
