// Gives one worker the machine, by stopping the others for a while. Waiting for them instead could
// hold up every job for as long as the longest takes.
#ifndef SERVER_SERVICE_SOLO_H_
#define SERVER_SERVICE_SOLO_H_

#include <set>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/service/worker_process.h"

namespace smelt::server {

// All methods may be called from several threads.
class Solo {
 public:
  // While it lives, the worker is one that gives way.
  class Busy {
   public:
    Busy(Solo& solo, const WorkerProcess& worker);
    ~Busy();
    Busy(const Busy&) = delete;
    Busy& operator=(const Busy&) = delete;

   private:
    Solo& solo_;
    const WorkerProcess& worker_;
  };

  // Waits for its turn. While other workers are busy, solos take at most half of the time.
  absl::Status Run(const Interrupt& interrupt, absl::FunctionRef<void()> work);

  // Stands still during a solo, so that none counts against another job's limit.
  absl::Time Now() const;

 private:
  bool TryStart();

  mutable absl::Mutex mutex_;
  std::set<const WorkerProcess*> busy_;
  bool is_on_ = false;
  absl::Time start_;
  absl::Time next_start_ = absl::InfinitePast();
  absl::Duration total_;
};

}  // namespace smelt::server

#endif  // SERVER_SERVICE_SOLO_H_
