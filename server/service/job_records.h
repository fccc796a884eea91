// What the store knows of jobs, for other replicas and for the time after a restart.
//
// A record is written twice: when its job is accepted, and when it ends. In between, one heartbeat
// of the daemon speaks for all its jobs, and one that it has not vouched for lately is lost. Only a
// job's own daemon changes it: others leave their wishes in the mail.
#ifndef SERVER_SERVICE_JOB_RECORDS_H_
#define SERVER_SERVICE_JOB_RECORDS_H_

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/service/config.h"
#include "server/store/store.h"
#include "smelt/v1/jobs.pb.h"

namespace smelt::records {
class Record;
}

namespace smelt::server {

inline constexpr absl::Duration kHeartbeatPeriod = absl::Seconds(1);

enum class Wish { kCancel, kKeep };

// An `owner` is an identity as layout.h names it.
class JobRecords {
 public:
  JobRecords(const Config& config, Store& store) : config_(config), store_(store) {}

  // Within the identity's quota.
  absl::Status Create(const v1::Job& job) const;
  // No quota stops a job from ending.
  absl::Status Replace(const v1::Job& job) const;
  absl::Status Remove(const v1::Job& job) const;

  absl::StatusOr<v1::Job> Read(const std::string& owner, const std::string& id) const;
  absl::StatusOr<std::vector<std::string>> Owners() const;
  absl::StatusOr<std::vector<std::string>> Ids(const std::string& owner) const;

  // With no jobs, it takes the last one back.
  absl::Status Beat(const std::map<std::string, v1::Progress>& jobs) const;

  absl::Status Post(const std::string& id, Wish wish) const;
  // `take` says whether the job is this daemon's.
  absl::Status ReadMail(const std::function<bool(const std::string& id, Wish)>& take) const;

  // Removes what has expired, and what dead daemons have left.
  absl::Status Sweep(const std::function<bool()>& should_stop) const;

 private:
  absl::StatusOr<records::Record> ReadRecord(const std::string& key) const;
  absl::Status Update(const std::string& key, records::Record& record) const;

  const Config& config_;
  Store& store_;
};

}  // namespace smelt::server

#endif  // SERVER_SERVICE_JOB_RECORDS_H_
