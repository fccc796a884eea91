#include "server/service/scheduler.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "server/service/metrics.h"

namespace smelt::server {

Flight::Flight(Task task) : task_(std::move(task)), accepted_(absl::Now()) {
  progress_.set_step("start");
}

void Flight::set_progress(const v1::Progress& progress) {
  const absl::MutexLock lock(mutex_);
  progress_ = progress;
}

absl::Status TooManyJobs(int64_t limit) {
  return absl::ResourceExhaustedError(
      absl::StrCat("this identity is at its limit of ", limit, " jobs at once; try again later"));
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
    same->second->listeners_.push_back(std::move(task.on_end));
    return same->second;
  }
  const int64_t most_jobs = config_.max_jobs_per_identity;
  if (most_jobs > 0 && std::ssize(tenant.by_key) >= most_jobs) return TooManyJobs(most_jobs);
  const int64_t most_queued = config_.max_queue_length;
  if (most_queued > 0 && queued_ + running_ >= most_queued + config_.workers) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the queue is at its limit of ", most_queued, " jobs; try again later"));
  }
  auto flight = std::make_shared<Flight>(std::move(task));
  flight->number_ = ++accepted_;
  flight->listeners_.push_back(std::move(flight->task_.on_end));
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

v1::Progress Scheduler::ProgressOf(const Flight& flight) {
  const absl::MutexLock lock(mutex_);
  const std::string& identity = flight.task_.identity;
  const Tenant& own = tenants_[identity];
  const auto place = std::ranges::lower_bound(own.queue, flight.number_, {},
                                              [](const auto& each) { return each->number_; });
  if (place == own.queue.end() || place->get() != &flight) {
    const absl::MutexLock its_lock(flight.mutex_);
    return flight.progress_;
  }
  // Each tenant has a turn in each round before the flight's, and in that one if it comes earlier.
  const int64_t rounds = place - own.queue.begin();
  int64_t ahead = 0;
  for (const auto& [name, tenant] : tenants_) {
    const bool is_earlier = std::tie(tenant.last_turn, name) < std::tie(own.last_turn, identity);
    ahead += std::min<int64_t>(std::ssize(tenant.queue), rounds + (is_earlier ? 1 : 0));
  }
  v1::Progress progress;
  progress.set_step("queued");
  progress.set_queue_position(ahead + 1);
  return progress;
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
    const Outcome outcome = flight->task_.run(*flight);
    metrics_.run_seconds.Observe(absl::ToDoubleSeconds(absl::Now() - start));
    {
      const absl::MutexLock lock(mutex_);
      Forget(tenants_[flight->task_.identity], flight);
      --running_;
      Publish();
    }
    // No one can join it any more.
    for (const auto& listener : flight->listeners_) listener(outcome);
  }
}

void Scheduler::Publish() {
  metrics_.jobs_queued.Set(queued_);
  metrics_.jobs_running.Set(running_);
}

}  // namespace smelt::server
