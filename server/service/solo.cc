#include "server/service/solo.h"

#include <csignal>

#include "absl/status/status_macros.h"
#include "absl/time/clock.h"

namespace smelt::server {

Solo::Busy::Busy(Solo& solo, const WorkerProcess& worker) : solo_(solo), worker_(worker) {
  const absl::MutexLock lock(solo_.mutex_);
  solo_.busy_.insert(&worker_);
  if (solo_.is_on_) worker_.Signal(SIGSTOP);
}

Solo::Busy::~Busy() {
  const absl::MutexLock lock(solo_.mutex_);
  solo_.busy_.erase(&worker_);
  if (solo_.is_on_) worker_.Signal(SIGCONT);
}

bool Solo::TryStart() {
  const absl::MutexLock lock(mutex_);
  if (is_on_ || (!busy_.empty() && absl::Now() < next_start_)) return false;
  is_on_ = true;
  start_ = absl::Now();
  for (const WorkerProcess* worker : busy_) worker->Signal(SIGSTOP);
  return true;
}

absl::Status Solo::Run(const Interrupt& interrupt, absl::FunctionRef<void()> work) {
  while (!TryStart()) {
    ABSL_RETURN_IF_ERROR(interrupt());
    absl::SleepFor(absl::Milliseconds(50));
  }
  work();
  const absl::MutexLock lock(mutex_);
  const absl::Duration length = absl::Now() - start_;
  is_on_ = false;
  total_ += length;
  next_start_ = absl::Now() + length;
  for (const WorkerProcess* worker : busy_) worker->Signal(SIGCONT);
  return absl::OkStatus();
}

absl::Time Solo::Now() const {
  const absl::MutexLock lock(mutex_);
  return (is_on_ ? start_ : absl::Now()) - total_;
}

}  // namespace smelt::server
