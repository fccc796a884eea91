#include "server/service/scheduler.h"

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "server/service/metrics.h"

namespace smelt::server {

Flight::Flight(Task task) : task_(std::move(task)), accepted_(absl::Now()) {
  progress_.set_step("queued");
}

v1::Progress Flight::progress() const {
  const absl::MutexLock lock(mutex_);
  return progress_;
}

void Flight::set_progress(const v1::Progress& progress) {
  const absl::MutexLock lock(mutex_);
  progress_ = progress;
}

const Outcome* Flight::Wait(absl::Duration time) const {
  return ended_.WaitForNotificationWithTimeout(time) ? &outcome_ : nullptr;
}

Scheduler::Scheduler(const Config& config, Metrics& metrics) : config_(config), metrics_(metrics) {
  metrics.workers.Set(config.workers);
  for (int i = 0; i < config.workers; ++i) threads_.emplace_back([this] { Serve(); });
}

Scheduler::~Scheduler() {
  const absl::MutexLock lock(mutex_);
  stopping_ = true;
  has_work_.SignalAll();
}

absl::StatusOr<std::shared_ptr<Flight>> Scheduler::Join(Task task) {
  const absl::MutexLock lock(mutex_);
  Tenant& tenant = tenants_[task.identity];
  if (const auto same = tenant.by_key.find(task.key); same != tenant.by_key.end()) {
    ++same->second->callers_;
    return same->second;
  }
  const int64_t most_jobs = config_.max_jobs_per_identity;
  if (most_jobs > 0 && std::ssize(tenant.by_key) >= most_jobs) {
    return absl::ResourceExhaustedError(absl::StrCat("this identity is at its limit of ", most_jobs,
                                                     " jobs at once; try again later"));
  }
  const int64_t most_queued = config_.max_queue_length;
  if (most_queued > 0 && queued_ + running_ >= most_queued + config_.workers) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the queue is at its limit of ", most_queued, " jobs; try again later"));
  }
  auto flight = std::make_shared<Flight>(std::move(task));
  tenant.by_key[flight->task_.key] = flight;
  tenant.queue.push_back(flight);
  ++queued_;
  Publish();
  has_work_.Signal();
  return flight;
}

void Scheduler::Leave(const std::shared_ptr<Flight>& flight) {
  const absl::MutexLock lock(mutex_);
  if (--flight->callers_ > 0) return;
  Tenant& tenant = tenants_[flight->task_.identity];
  Forget(tenant, flight);
  queued_ -= std::erase(tenant.queue, flight);
  Publish();
}

// A later flight may have taken over the key of one that was abandoned.
void Scheduler::Forget(Tenant& tenant, const std::shared_ptr<Flight>& flight) {
  const auto found = tenant.by_key.find(flight->task_.key);
  if (found != tenant.by_key.end() && found->second == flight) tenant.by_key.erase(found);
}

std::shared_ptr<Flight> Scheduler::Take() {
  const absl::MutexLock lock(mutex_);
  while (queued_ == 0 && !stopping_) has_work_.Wait(&mutex_);
  if (stopping_) return nullptr;
  Tenant* next = nullptr;
  for (auto& [identity, tenant] : tenants_) {
    if (!tenant.queue.empty() && (next == nullptr || tenant.last_turn < next->last_turn)) {
      next = &tenant;
    }
  }
  std::shared_ptr<Flight> flight = std::move(next->queue.front());
  next->queue.pop_front();
  next->last_turn = ++turn_;
  --queued_;
  ++running_;
  Publish();
  return flight;
}

void Scheduler::Serve() {
  while (const std::shared_ptr<Flight> flight = Take()) {
    const absl::Time start = absl::Now();
    metrics_.queue_seconds.Observe(absl::ToDoubleSeconds(start - flight->accepted_));
    flight->outcome_ = flight->task_.run(*flight);
    metrics_.run_seconds.Observe(absl::ToDoubleSeconds(absl::Now() - start));
    {
      const absl::MutexLock lock(mutex_);
      Forget(tenants_[flight->task_.identity], flight);
      --running_;
      Publish();
    }
    flight->ended_.Notify();
  }
}

void Scheduler::Publish() {
  metrics_.jobs_queued.Set(queued_);
  metrics_.jobs_running.Set(running_);
}

}  // namespace smelt::server
