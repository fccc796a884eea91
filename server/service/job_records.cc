#include "server/service/job_records.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "records.pb.h"
#include "server/service/job_states.h"
#include "server/store/layout.h"

namespace smelt::server {
namespace {

// Also covers a slow bucket, and clocks that differ by some seconds.
constexpr absl::Duration kLongestSilence = absl::Seconds(20);

std::string KeyOf(const v1::Job& job) {
  return layout::Key(layout::Owner(job.identity()), layout::kJobs, job.id());
}

std::string HeartbeatKey(std::string_view daemon) {
  return absl::StrCat(layout::kDaemons, "/", daemon);
}

std::string MailKey(std::string_view name) { return absl::StrCat(layout::kMail, "/", name); }

std::string_view NameOf(Wish wish) { return wish == Wish::kCancel ? "cancel" : "keep"; }

template <typename Message>
absl::StatusOr<Message> ReadMessage(const Store& store, const std::string& key) {
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, store.notes().Read(key));
  Message message;
  if (message.ParseFromString(bytes)) return message;
  return absl::NotFoundError("a file in the store is damaged");
}

}  // namespace

absl::Status JobRecords::Create(const v1::Job& job) const {
  const std::string owner = layout::Owner(job.identity());
  const auto bytes = static_cast<int64_t>(job.ByteSizeLong());
  ABSL_RETURN_IF_ERROR(store_.ledger().Reserve(owner, bytes));
  absl::Status status = Replace(job);
  store_.ledger().Settle(owner, bytes, status.ok() && store_.bucket() == nullptr ? bytes : 0);
  return status;
}

absl::Status JobRecords::Replace(const v1::Job& job) const {
  records::Record record;
  *record.mutable_job() = job;
  record.set_daemon(store_.user_name());
  return store_.notes().Write(KeyOf(job), record.SerializeAsString());
}

absl::Status JobRecords::Remove(const v1::Job& job) const {
  return store_.notes().Remove(KeyOf(job));
}

absl::StatusOr<records::Record> JobRecords::ReadRecord(const std::string& key) const {
  return ReadMessage<records::Record>(store_, key);
}

// For a record that is not done.
absl::Status JobRecords::Update(const std::string& key, records::Record& record) const {
  const auto heartbeat = ReadMessage<records::Heartbeat>(store_, HeartbeatKey(record.daemon()));
  if (!heartbeat.ok() && !absl::IsNotFound(heartbeat.status())) return heartbeat.status();
  absl::Time last_seen = ToTime(record.job().create_time());
  if (heartbeat.ok() && heartbeat->jobs().contains(record.job().id())) {
    last_seen = ToTime(heartbeat->time());
    SetProgress(heartbeat->jobs().at(record.job().id()), *record.mutable_job());
  }
  if (absl::Now() < last_seen + kLongestSilence && !store_.UserHasEnded(record.daemon())) {
    return absl::OkStatus();
  }
  // It may have ended since the record was read.
  ABSL_ASSIGN_OR_RETURN(record, ReadRecord(key));
  if (record.job().done()) return absl::OkStatus();
  SetEnd(v1::Job::LOST, absl::AbortedError("the job's daemon has gone; submit it again"), last_seen,
         config_, *record.mutable_job());
  return absl::OkStatus();
}

absl::StatusOr<v1::Job> JobRecords::Read(const std::string& owner, const std::string& id) const {
  if (!IsJobId(id)) return UnknownJob(id);
  const std::string key = layout::Key(owner, layout::kJobs, id);
  absl::StatusOr<records::Record> record = ReadRecord(key);
  absl::Status status =
      record.ok() && !record->job().done() ? Update(key, *record) : record.status();
  if (!status.ok()) return absl::IsNotFound(status) ? UnknownJob(id) : status;
  if (HasExpired(record->job())) return UnknownJob(id);
  return record->job();
}

absl::StatusOr<std::vector<std::string>> JobRecords::Owners() const {
  return store_.notes().List(layout::kOwners);
}

absl::StatusOr<std::vector<std::string>> JobRecords::Ids(const std::string& owner) const {
  return store_.notes().List(layout::Key(owner, layout::kJobs, ""));
}

absl::Status JobRecords::Beat(const std::map<std::string, v1::Progress>& jobs) const {
  const std::string key = HeartbeatKey(store_.user_name());
  if (jobs.empty()) return store_.notes().Remove(key);
  records::Heartbeat heartbeat;
  *heartbeat.mutable_time() = ToTimestamp(absl::Now());
  heartbeat.mutable_jobs()->insert(jobs.begin(), jobs.end());
  return store_.notes().Write(key, heartbeat.SerializeAsString());
}

absl::Status JobRecords::Post(const std::string& id, Wish wish) const {
  return store_.notes().Write(MailKey(absl::StrCat(id, ".", NameOf(wish))), "");
}

absl::Status JobRecords::ReadMail(
    const std::function<bool(const std::string& id, Wish)>& take) const {
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> names, store_.notes().List(layout::kMail));
  for (const std::string& name : names) {
    const std::pair<std::string, std::string> words = absl::StrSplit(name, '.');
    if (take(words.first, words.second == NameOf(Wish::kCancel) ? Wish::kCancel : Wish::kKeep)) {
      ABSL_RETURN_IF_ERROR(store_.notes().Remove(MailKey(name)));
    }
  }
  return absl::OkStatus();
}

absl::Status JobRecords::Sweep(const std::function<bool()>& should_stop) const {
  const Notes& notes = store_.notes();
  const absl::Time horizon = absl::Now() - TimeLimit(config_.record_seconds);
  const std::string youngest = FirstJobIdAt(horizon);
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> owners, Owners());
  for (const std::string& owner : owners) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> ids, Ids(owner));
    for (const std::string& id : ids) {
      if (should_stop()) return absl::OkStatus();
      if (id >= youngest || !absl::IsNotFound(Read(owner, id).status())) continue;
      ABSL_RETURN_IF_ERROR(notes.Remove(layout::Key(owner, layout::kJobs, id)));
    }
  }

  std::map<std::string, v1::Progress> unfinished;
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> daemons, notes.List(layout::kDaemons));
  for (const std::string& daemon : daemons) {
    const auto heartbeat = ReadMessage<records::Heartbeat>(store_, HeartbeatKey(daemon));
    if (absl::IsNotFound(heartbeat.status())) continue;
    ABSL_RETURN_IF_ERROR(heartbeat.status());
    if (ToTime(heartbeat->time()) + kLongestSilence < horizon) {
      ABSL_RETURN_IF_ERROR(notes.Remove(HeartbeatKey(daemon)));
    } else {
      unfinished.insert(heartbeat->jobs().begin(), heartbeat->jobs().end());
    }
  }
  // A wish that came too late for its job.
  const std::string settled = FirstJobIdAt(absl::Now() - kLongestSilence);
  return ReadMail(
      [&](const std::string& id, Wish) { return id < settled && !unfinished.contains(id); });
}

}  // namespace smelt::server
