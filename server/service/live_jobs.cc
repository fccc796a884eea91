#include "server/service/live_jobs.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "server/service/job_states.h"
#include "server/service/log.h"
#include "server/service/metrics.h"

namespace smelt::server {
namespace {

constexpr absl::Duration kSweepPeriod = absl::Minutes(10);
// What a wish takes from one replica's call to another's mail, at the worst.
constexpr absl::Duration kMailDelay = absl::Seconds(3);

v1::Job::State StateAfter(const Outcome& outcome) {
  return outcome.status.ok() ? v1::Job::SUCCEEDED : v1::Job::FAILED;
}

}  // namespace

LiveJobs::LiveJobs(const Config& config, Store& store, Metrics& metrics)
    : config_(config),
      store_(store),
      metrics_(metrics),
      records_(config, store),
      scheduler_(config, metrics) {
  if (config.is_private) return;  // whose jobs end with their calls
  tender_ = std::jthread([this] {
    while (!stopping_.WaitForNotificationWithTimeout(kHeartbeatPeriod)) Tend();
  });
  sweeper_ = std::jthread([this] {
    const absl::Duration period = std::min(kSweepPeriod, TimeLimit(config_.record_seconds));
    while (!stopping_.WaitForNotificationWithTimeout(period)) {
      records_.Sweep([this] { return stopping_.HasBeenNotified(); }).IgnoreError();
    }
  });
}

LiveJobs::~LiveJobs() {
  stopping_.Notify();
  if (tender_.joinable()) tender_.join();
  // The queued first, or each would start as another ends.
  std::vector<std::shared_ptr<LiveJob>> jobs = All();
  std::ranges::partition(jobs,
                         [&](auto& job) { return Snapshot(*job).state() == v1::Job::QUEUED; });
  for (const auto& job : jobs) {
    End(*job, v1::Job::LOST,
        {absl::AbortedError("the job's daemon stopped before it was done; submit it again")});
  }
  if (has_heartbeat_) records_.Beat({}).IgnoreError();
}

absl::Status LiveJobs::Enter(const std::shared_ptr<LiveJob>& job, Task task) {
  task.on_end = [this, weak = std::weak_ptr(job)](const Outcome& outcome) {
    if (const auto job = weak.lock()) End(*job, StateAfter(outcome), outcome);
  };
  const absl::MutexLock lock(mutex_);
  // Equal jobs share a place in the queue, and without calls nothing else would bound them.
  const int64_t most = config_.max_jobs_per_identity;
  if (job->submission_.is_recorded && most > 0 && unattended_[job->identity()] >= most) {
    return TooManyJobs(most);
  }
  ABSL_ASSIGN_OR_RETURN(job->flight_, scheduler_.Join(std::move(task)));
  job->callers_ = 1;
  jobs_[job->id()] = job;
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<LiveJob>> LiveJobs::Start(Submission submission, Task task) {
  auto job = std::make_shared<LiveJob>(std::move(submission));
  Submission& own = job->submission_;
  absl::Status recorded;
  {
    const absl::MutexLock first_record_first(job->changing_);
    if (absl::Status entered = Enter(job, std::move(task)); !entered.ok()) {
      LogEnd(own, entered);
      return entered;
    }
    if (job->flight_->id() != own.job.id()) own.cache = "joined";
    if (own.is_recorded) recorded = records_.Create(Snapshot(*job));
  }
  // One that has a caller can do without.
  if (recorded.ok() || !own.job.detached()) return job;
  End(*job, v1::Job::FAILED, {recorded});
  records_.Remove(own.job).IgnoreError();
  return recorded;
}

absl::StatusOr<std::shared_ptr<LiveJob>> LiveJobs::StartEnded(Submission submission,
                                                              const Outcome& outcome) {
  auto job = std::make_shared<LiveJob>(std::move(submission));
  job->end_ = Ended(*job, StateAfter(outcome), outcome);
  const Submission& own = job->submission_;
  absl::Status recorded = own.is_recorded ? records_.Create(job->end_) : absl::OkStatus();
  if (!recorded.ok() && own.job.detached()) {
    LogEnd(own, recorded);
    return recorded;
  }
  Announce(*job);
  return job;
}

void LiveJobs::LogEnd(const Submission& submission, const absl::Status& status) const {
  if (submission.cache != "off") {
    metrics_.cache_lookups.Add({{"result", submission.cache}}).Increment();
  }
  Log(absl::IsInternal(status) ? Severity::kError : Severity::kInfo, "job",
      {{"job_id", submission.job.id()},
       {"identity", submission.job.identity()},
       {"target", submission.target},
       {"model_sha256", submission.model_sha256},
       {"cache", submission.cache},
       {"code", absl::StatusCodeToString(status.code())},
       {"error", status.message()},
       {"seconds", absl::ToDoubleSeconds(absl::Now() - ToTime(submission.job.create_time()))}});
}

void LiveJobs::Attach(LiveJob& job) {
  const absl::MutexLock lock(mutex_);
  if (job.callers_++ == 0 && job.flight_ != nullptr) CountUnattended(job, -1);
}

void LiveJobs::Detach(LiveJob& job) {
  {
    const absl::MutexLock lock(mutex_);
    job.last_wanted_ = std::max(job.last_wanted_, absl::Now());
    if (--job.callers_ > 0 || job.flight_ == nullptr) return;
    CountUnattended(job, 1);
  }
  if (!job.submission_.is_recorded) {
    End(job, v1::Job::CANCELLED, {absl::CancelledError("the caller has gone")});
  }
}

void LiveJobs::CountUnattended(const LiveJob& job, int change) {
  unattended_[job.identity()] += change;
  metrics_.jobs_unattended.Increment(change);
}

std::shared_ptr<LiveJob> LiveJobs::Find(const std::string& id) const {
  const absl::MutexLock lock(mutex_);
  const auto found = jobs_.find(id);
  return found == jobs_.end() ? nullptr : found->second;
}

std::vector<std::shared_ptr<LiveJob>> LiveJobs::All() const {
  const absl::MutexLock lock(mutex_);
  std::vector<std::shared_ptr<LiveJob>> all;
  all.reserve(jobs_.size());
  for (const auto& [id, job] : jobs_) all.push_back(job);
  return all;
}

v1::Job LiveJobs::Snapshot(const LiveJob& job) {
  std::shared_ptr<Flight> flight;
  {
    const absl::MutexLock lock(mutex_);
    flight = job.flight_;
  }
  if (flight == nullptr) {
    job.ended_.WaitForNotification();
    return job.end_;
  }
  v1::Job snapshot = job.submission_.job;
  SetProgress(scheduler_.ProgressOf(*flight), snapshot);
  return snapshot;
}

void LiveJobs::Cancel(LiveJob& job) {
  End(job, v1::Job::CANCELLED, {absl::CancelledError("the job was cancelled")});
}

v1::Job LiveJobs::Ended(const LiveJob& job, v1::Job::State state, const Outcome& outcome) const {
  v1::Job ended = job.submission_.job;
  SetEnd(state, outcome.status, absl::Now(), config_, ended);
  if (outcome.result) *ended.mutable_result() = *outcome.result;
  return ended;
}

// The store comes first, so that whoever hears of the end can ask any replica for it.
void LiveJobs::End(LiveJob& job, v1::Job::State state, const Outcome& outcome) {
  const absl::MutexLock one_at_a_time(job.changing_);
  if (job.ended_.HasBeenNotified()) return;
  job.end_ = Ended(job, state, outcome);
  const bool is_settled = !job.submission_.is_recorded || records_.Replace(job.end_).ok();
  std::shared_ptr<Flight> flight;
  {
    const absl::MutexLock lock(mutex_);
    flight.swap(job.flight_);
    if (job.callers_ == 0) CountUnattended(job, -1);
  }
  scheduler_.Leave(flight);
  if (is_settled) Forget(job);
  Announce(job);
}

void LiveJobs::Announce(LiveJob& job) {
  const std::string state = absl::AsciiStrToLower(v1::Job::State_Name(job.end_.state()));
  metrics_.jobs_ended.Add({{"state", state}}).Increment();
  LogEnd(job.submission_, StatusOf(job.end_));
  job.ended_.Notify();
}

void LiveJobs::Forget(const LiveJob& job) {
  const absl::MutexLock lock(mutex_);
  jobs_.erase(job.id());
}

void LiveJobs::Tend() {
  const std::vector<std::shared_ptr<LiveJob>> jobs = All();
  std::map<std::string, v1::Progress> recorded;
  for (const auto& job : jobs) {
    for (const BlobId& blob : job->submission_.inputs) store_.RenewLease(job->identity(), blob);
    if (job->submission_.is_recorded) recorded[job->id()] = Snapshot(*job).progress();
  }
  if ((has_heartbeat_ || !recorded.empty()) && records_.Beat(recorded).ok()) {
    has_heartbeat_ = !recorded.empty();
  }
  if (!recorded.empty()) ReadMail();

  // What is left when the next heartbeat is due waits for the next round.
  const absl::Time due = absl::Now() + kHeartbeatPeriod;
  for (const auto& job : jobs) {
    if (absl::Now() > due) break;
    if (!job->ended_.HasBeenNotified()) {
      EndIfUnwanted(*job);
    } else if (Find(job->id()) != nullptr &&
               (HasExpired(job->end_) || records_.Replace(job->end_).ok())) {
      Forget(*job);  // whose end the store had refused
    }
  }
}

void LiveJobs::ReadMail() {
  const auto take = [this](const std::string& id, Wish wish) {
    const std::shared_ptr<LiveJob> job = Find(id);
    if (job == nullptr) return false;
    if (wish == Wish::kCancel) Cancel(*job);
    const absl::MutexLock lock(mutex_);
    job->last_wanted_ = absl::Now() + kMailDelay;
    return true;
  };
  records_.ReadMail(take).IgnoreError();  // it stays there
}

void LiveJobs::EndIfUnwanted(LiveJob& job) {
  if (job.submission_.job.detached()) return;
  if (absl::Now() >= job.submission_.deadline) {
    return End(job, v1::Job::CANCELLED,
               {absl::DeadlineExceededError("the deadline of the job's call has passed")});
  }
  {
    const absl::MutexLock lock(mutex_);
    if (job.callers_ > 0 || absl::Now() < job.last_wanted_ + TimeLimit(config_.grace_seconds)) {
      return;
    }
  }
  End(job, v1::Job::ABANDONED,
      {absl::AbortedError(absl::StrCat("the job's caller did not come back within ",
                                       config_.grace_seconds, " s; submit it again"))});
}

}  // namespace smelt::server
