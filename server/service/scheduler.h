// The queue: identities take turns, and one identity's equal jobs run once.
#ifndef SERVER_SERVICE_SCHEDULER_H_
#define SERVER_SERVICE_SCHEDULER_H_

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/service/config.h"
#include "smelt/v1/service.pb.h"

namespace smelt::server {

struct Metrics;

// How a job ended. A failed one may have a result too, with the details.
struct Outcome {
  absl::Status status;
  std::optional<v1::JobResult> result;
  std::string tools;  // the fingerprint of those that made the result
};

class Flight;

struct Task {
  std::string id;
  std::string identity;
  std::string key;  // equal for jobs that may share a result
  std::function<Outcome(Flight&)> run;
  // Called on the thread that ran it, even if that was an equal task.
  std::function<void(const Outcome&)> on_end;
};

// A task from its acceptance to its end, shared by the jobs that wait for it.
class Flight {
 public:
  explicit Flight(Task task);

  const std::string& id() const { return task_.id; }
  // No job is waiting any more.
  bool abandoned() const { return callers_ == 0; }

  void set_progress(const v1::Progress& progress);

 private:
  friend class Scheduler;

  Task task_;
  const absl::Time accepted_;
  std::atomic<int> callers_ = 1;
  mutable absl::Mutex mutex_;
  v1::Progress progress_;
  // The scheduler's mutex guards these.
  int64_t number_ = 0;  // rises along a queue
  std::vector<std::function<void(const Outcome&)>> listeners_;
};

absl::Status TooManyJobs(int64_t limit);

class Scheduler {
 public:
  // Runs `config.workers` tasks at a time.
  Scheduler(const Config& config, Metrics& metrics);
  // Every caller must have left.
  ~Scheduler();

  // Queues the task, or returns the flight that has its key. Each success needs a Leave.
  absl::StatusOr<std::shared_ptr<Flight>> Join(Task task);
  void Leave(const std::shared_ptr<Flight>& flight);

  v1::Progress ProgressOf(const Flight& flight);

 private:
  struct Tenant {
    std::deque<std::shared_ptr<Flight>> queue;
    std::map<std::string, std::shared_ptr<Flight>> by_key;  // queued or running, and wanted
    int64_t last_turn = 0;
  };

  void Serve();
  // Waits for the next flight. Null means stop.
  std::shared_ptr<Flight> Take();
  void Forget(Tenant& tenant, const std::shared_ptr<Flight>& flight);
  void Publish();

  const Config& config_;
  Metrics& metrics_;
  absl::Mutex mutex_;
  absl::CondVar has_work_;
  std::map<std::string, Tenant> tenants_;
  int64_t queued_ = 0;
  int64_t running_ = 0;
  int64_t turn_ = 0;
  int64_t accepted_ = 0;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace smelt::server

#endif  // SERVER_SERVICE_SCHEDULER_H_
