// This daemon's jobs, from their acceptance until the store has their end.
#ifndef SERVER_SERVICE_LIVE_JOBS_H_
#define SERVER_SERVICE_LIVE_JOBS_H_

#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "server/service/job_records.h"
#include "server/service/scheduler.h"

namespace smelt::server {

// What is known of a job when it is accepted.
struct Submission {
  v1::Job job;
  bool is_recorded = false;  // so that it also outlives its call
  absl::Time deadline = absl::InfiniteFuture();
  std::vector<BlobId> inputs;
  // For the log.
  std::string target;
  std::string model_sha256;
  std::string cache = "off";
};

class LiveJob {
 public:
  explicit LiveJob(Submission submission) : submission_(std::move(submission)) {}

  const std::string& id() const { return submission_.job.id(); }
  const std::string& identity() const { return submission_.job.identity(); }
  // Returns early if it ends.
  void Wait(absl::Duration time) const { ended_.WaitForNotificationWithTimeout(time); }

 private:
  friend class LiveJobs;

  Submission submission_;
  absl::Mutex changing_;  // held while its record is written
  v1::Job end_;           // once `ended_`
  absl::Notification ended_;
  // The mutex of LiveJobs guards the rest.
  std::shared_ptr<Flight> flight_;
  int callers_ = 0;
  absl::Time last_wanted_;
};

// All methods may be called from several threads.
class LiveJobs {
 public:
  LiveJobs(const Config& config, Store& store, Metrics& metrics);
  // The jobs that are left are lost.
  ~LiveJobs();

  const JobRecords& records() const { return records_; }

  // Each returns with the job attached. A refusal is logged like a job's end.
  absl::StatusOr<std::shared_ptr<LiveJob>> Start(Submission submission, Task task);
  absl::StatusOr<std::shared_ptr<LiveJob>> StartEnded(Submission submission,
                                                      const Outcome& outcome);
  void LogEnd(const Submission& submission, const absl::Status& status) const;

  // A call waits for the job between these two.
  void Attach(LiveJob& job);
  void Detach(LiveJob& job);

  // Null if there is none.
  std::shared_ptr<LiveJob> Find(const std::string& id) const;
  std::vector<std::shared_ptr<LiveJob>> All() const;
  v1::Job Snapshot(const LiveJob& job);
  void Cancel(LiveJob& job);
  // For one that has ended.
  void Forget(const LiveJob& job);

 private:
  absl::Status Enter(const std::shared_ptr<LiveJob>& job, Task task);
  v1::Job Ended(const LiveJob& job, v1::Job::State state, const Outcome& outcome) const;
  // The first end counts.
  void End(LiveJob& job, v1::Job::State state, const Outcome& outcome);
  void Announce(LiveJob& job);
  void CountUnattended(const LiveJob& job, int change);

  void Tend();
  void ReadMail();
  void EndIfUnwanted(LiveJob& job);

  const Config& config_;
  Store& store_;
  Metrics& metrics_;
  const JobRecords records_;
  mutable absl::Mutex mutex_;
  std::map<std::string, std::shared_ptr<LiveJob>> jobs_;
  std::map<std::string, int64_t> unattended_;  // by identity
  bool has_heartbeat_ = false;
  absl::Notification stopping_;
  Scheduler scheduler_;  // whose threads use all of the above
  std::jthread tender_;
  std::jthread sweeper_;  // apart, as the heartbeat must not wait for it
};

}  // namespace smelt::server

#endif  // SERVER_SERVICE_LIVE_JOBS_H_
