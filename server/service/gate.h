// Lets calls in, and knows when a draining daemon has none left to finish.
#ifndef SERVER_SERVICE_GATE_H_
#define SERVER_SERVICE_GATE_H_

#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"

namespace smelt::server {

class Gate {
 public:
  // Each true needs a Leave. Once the gate is closed, only calls that finish earlier work enter.
  bool Enter(bool finishes_earlier_work) {
    const absl::MutexLock lock(mutex_);
    if (closed_ && !finishes_earlier_work) return false;
    ++inside_;
    return true;
  }

  void Leave() {
    const absl::MutexLock lock(mutex_);
    --inside_;
    last_left_ = absl::Now();
  }

  void Close() {
    const absl::MutexLock lock(mutex_);
    closed_ = true;
  }

  bool Drained() const {
    const absl::MutexLock lock(mutex_);
    return inside_ == 0 && absl::Now() >= last_left_ + kLinger;
  }

 private:
  // A client whose job has just ended needs a moment to ask for its files.
  static constexpr absl::Duration kLinger = absl::Seconds(1);

  mutable absl::Mutex mutex_;
  bool closed_ = false;
  int inside_ = 0;
  absl::Time last_left_ = absl::InfinitePast();
};

}  // namespace smelt::server

#endif  // SERVER_SERVICE_GATE_H_
