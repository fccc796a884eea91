#include "server/service/job_calls.h"

#include <algorithm>
#include <map>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/time/clock.h"
#include "server/service/job_states.h"
#include "server/store/layout.h"

namespace smelt::server {
namespace {

constexpr absl::Duration kProgressPeriod = absl::Milliseconds(100);
// Proxies drop a call that stays silent.
constexpr absl::Duration kLongestSilence = absl::Seconds(5);
constexpr int kUsualPage = 50;
constexpr int kLargestPage = 1000;

bool Differ(const v1::Progress& a, const v1::Progress& b) {
  return a.step() != b.step() || a.task() != b.task() || a.done() != b.done() ||
         a.queue_position() != b.queue_position();
}

}  // namespace

std::shared_ptr<LiveJob> JobCalls::FindLive(const std::string& id) const {
  std::shared_ptr<LiveJob> job = live_.Find(id);
  return job != nullptr && (is_admin_ || job->identity() == identity_) ? job : nullptr;
}

absl::StatusOr<std::vector<std::string>> JobCalls::Owners() const {
  if (is_admin_) return live_.records().Owners();
  return std::vector{layout::Owner(identity_)};
}

absl::StatusOr<v1::Job> JobCalls::FindRecord(const std::string& id) const {
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> owners, Owners());
  for (const std::string& owner : owners) {
    absl::StatusOr<v1::Job> job = live_.records().Read(owner, id);
    if (!absl::IsNotFound(job.status())) return job;
  }
  return UnknownJob(id);
}

v1::Job JobCalls::Shown(v1::Job job) const {
  if (job.identity() != identity_) job.clear_result();
  return job;
}

absl::StatusOr<v1::Job> JobCalls::Get(const std::string& id) const {
  if (const auto job = FindLive(id)) return Shown(live_.Snapshot(*job));
  ABSL_ASSIGN_OR_RETURN(v1::Job job, FindRecord(id));
  return Shown(std::move(job));
}

absl::StatusOr<v1::ListJobsResponse> JobCalls::List(const v1::ListJobsRequest& request) const {
  const std::string& token = request.page_token();
  if (request.page_size() < 0 || !(token.empty() || IsJobId(token))) {
    return absl::InvalidArgumentError(
        "the page's size is negative, or its token is not the server's");
  }
  // A job that ends meanwhile goes from here to the store, so this comes first.
  std::map<std::string, std::string, std::greater<>> owners;  // by id
  for (const auto& job : live_.All()) {
    if (is_admin_ || job->identity() == identity_)
      owners[job->id()] = layout::Owner(job->identity());
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> visible, Owners());
  for (const std::string& owner : visible) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> ids, live_.records().Ids(owner));
    for (const std::string& id : ids) owners[id] = owner;
  }

  const int size =
      request.page_size() == 0 ? kUsualPage : std::min(request.page_size(), kLargestPage);
  v1::ListJobsResponse page;
  auto next = token.empty() ? owners.begin() : owners.upper_bound(token);
  for (; next != owners.end() && page.jobs_size() < size; ++next) {
    const auto live = FindLive(next->first);
    absl::StatusOr<v1::Job> job =
        live != nullptr ? live_.Snapshot(*live) : live_.records().Read(next->second, next->first);
    if (absl::IsNotFound(job.status())) continue;
    ABSL_RETURN_IF_ERROR(job.status());
    job->clear_result();
    *page.add_jobs() = *std::move(job);
  }
  if (next != owners.end()) page.set_next_page_token(page.jobs().rbegin()->id());
  return page;
}

absl::StatusOr<v1::Job> JobCalls::Follow(
    const std::function<absl::StatusOr<v1::Job>(absl::Duration)>& next, absl::Duration period,
    absl::Duration time, const JobSink& on_change) const {
  const absl::Time end = absl::Now() + time;
  v1::Progress sent;
  absl::Time last_sent = absl::InfinitePast();
  for (absl::Duration pause; !has_gone_(); pause = std::min(period, end - absl::Now())) {
    ABSL_ASSIGN_OR_RETURN(v1::Job job, next(pause));
    job = Shown(std::move(job));
    if (job.done() || Differ(job.progress(), sent) || absl::Now() >= last_sent + kLongestSilence) {
      on_change(job);
      sent = job.progress();
      last_sent = absl::Now();
    }
    if (job.done() || absl::Now() >= end) return job;
  }
  return absl::CancelledError("the caller has gone");
}

absl::StatusOr<v1::Job> JobCalls::FollowAttached(LiveJob& job, absl::Duration time,
                                                 const JobSink& on_change) const {
  const absl::Cleanup detach = [&] { live_.Detach(job); };
  const auto next = [&](absl::Duration pause) {
    job.Wait(pause);
    return live_.Snapshot(job);
  };
  return Follow(next, kProgressPeriod, time, on_change);
}

absl::Status JobCalls::SendEvents(const std::shared_ptr<LiveJob>& job,
                                  const std::function<void(const v1::JobEvent&)>& send) const {
  const auto on_change = [&](const v1::Job& now) {
    v1::JobEvent event;
    event.set_job_id(now.id());
    if (now.has_result()) *event.mutable_result() = now.result();
    if (!now.done()) *event.mutable_progress() = now.progress();
    if (event.event_case() != v1::JobEvent::EVENT_NOT_SET) send(event);
  };
  ABSL_ASSIGN_OR_RETURN(const v1::Job end,
                        FollowAttached(*job, absl::InfiniteDuration(), on_change));
  return StatusOf(end);
}

absl::StatusOr<v1::Job> JobCalls::Watch(const std::string& id, absl::Duration time,
                                        const JobSink& on_change) const {
  if (const auto job = FindLive(id)) {
    live_.Attach(*job);
    return FollowAttached(*job, time, on_change);
  }
  std::string owner;
  const auto next = [&](absl::Duration pause) -> absl::StatusOr<v1::Job> {
    absl::SleepFor(pause);
    ABSL_ASSIGN_OR_RETURN(v1::Job job,
                          owner.empty() ? FindRecord(id) : live_.records().Read(owner, id));
    owner = layout::Owner(job.identity());
    if (!job.done() && !job.detached()) {
      ABSL_RETURN_IF_ERROR(live_.records().Post(id, Wish::kKeep));
    }
    return job;
  };
  return Follow(next, kHeartbeatPeriod, time, on_change);
}

absl::StatusOr<v1::Job> JobCalls::Cancel(const std::string& id) const {
  if (const auto job = FindLive(id)) {
    live_.Cancel(*job);
    return Shown(live_.Snapshot(*job));
  }
  ABSL_ASSIGN_OR_RETURN(v1::Job job, Get(id));
  if (!job.done()) {
    ABSL_RETURN_IF_ERROR(live_.records().Post(id, Wish::kCancel));
  }
  return job;
}

absl::Status JobCalls::Delete(const std::string& id) const {
  ABSL_ASSIGN_OR_RETURN(const v1::Job job, Get(id));
  if (!job.done()) return absl::FailedPreconditionError("the job is not done; cancel it first");
  if (const auto unsettled = FindLive(id)) live_.Forget(*unsettled);
  return live_.records().Remove(job);
}

}  // namespace smelt::server
