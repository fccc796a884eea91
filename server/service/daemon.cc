#include "server/service/daemon.h"

#include <malloc.h>

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "server/pipeline/resolve/resolve.h"
#include "server/service/log.h"
#include "server/service/machine.h"
#include "server/service/worker_pool.h"

namespace smelt::server {
namespace {

constexpr absl::Duration kTrimPeriod = absl::Seconds(1);

absl::StatusOr<std::unique_ptr<Store>> OpenStore(const Config& config) {
  std::string folder = config.store;
  std::unique_ptr<Bucket> bucket;
  if (config.store.starts_with(kS3Scheme)) {
    ABSL_ASSIGN_OR_RETURN(bucket, OpenS3Bucket(config.store, config.s3));
    folder = config.cache_dir;
  } else if (absl::StrContains(config.store, "://")) {
    return UsageError("--store takes a folder or s3://BUCKET/PREFIX");
  }
  if (folder.empty()) folder = DefaultStoreFolder();
  if (folder.empty()) return UsageError("HOME is not set, so give --store, or for S3 --cache-dir");
  const StoreLimits limits = {.capacity_bytes = config.store_capacity,
                              .quota_bytes = config.max_bytes_per_identity,
                              .lease = absl::Seconds(config.lease_seconds)};
  return Store::Open(folder, limits, std::move(bucket));
}

}  // namespace

Daemon::Daemon(Config config, std::unique_ptr<Store> store)
    : config_(std::move(config)),
      store_(std::move(store)),
      jobs_(config_, *store_, metrics_),
      housekeeper_([this] { KeepHouse(); }) {
  if (store_->bucket() == nullptr) return;
  bucket_watcher_ = std::jthread([this] {
    while (!stopping_.WaitForNotificationWithTimeout(kTrimPeriod)) store_->bucket()->Recover();
  });
}

Daemon::~Daemon() { stopping_.Notify(); }

absl::StatusOr<std::unique_ptr<Daemon>> Daemon::Start(Config config) {
  const int64_t wanted = config.workers;
  ABSL_RETURN_IF_ERROR(FitToMachine(ThisMachine(), config));
  if (config.workers < wanted) {
    Log(Severity::kWarning, "fewer_workers_fit_in_memory", {{"workers", config.workers}});
  }
  ABSL_ASSIGN_OR_RETURN(auto store, OpenStore(config));
  std::unique_ptr<Daemon> daemon(new Daemon(std::move(config), std::move(store)));
  ABSL_RETURN_IF_ERROR(daemon->Load());
  return daemon;
}

absl::Status Daemon::Load() {
  const absl::MutexLock one_at_a_time(loading_);
  ABSL_ASSIGN_OR_RETURN(Access access, Access::Load(config_));
  ABSL_ASSIGN_OR_RETURN(auto workers, WorkerPool::Start(config_, store_->Scratch(), metrics_));
  const absl::MutexLock lock(mutex_);
  access_ = std::move(access);
  workers_.swap(workers);  // the old ones end outside the lock
  return absl::OkStatus();
}

absl::Status Daemon::Reload() {
  const absl::Status status = Load();
  metrics_.reloads.Add({{"result", status.ok() ? "ok" : "failed"}}).Increment();
  if (status.ok()) {
    Log(Severity::kInfo, "reloaded");
    return absl::OkStatus();
  }
  Log(Severity::kError, "reload_failed", {{"error", status.message()}});
  return absl::FailedPreconditionError(status.message());
}

std::shared_ptr<WorkerPool> Daemon::workers() const {
  const absl::MutexLock lock(mutex_);
  return workers_;
}

absl::StatusOr<std::string> Daemon::Identify(const Credentials& credentials) const {
  const absl::MutexLock lock(mutex_);
  return access_.Identify(credentials);
}

bool Daemon::CanWork() const {
  const Bucket* bucket = store_->bucket();
  return (bucket == nullptr || bucket->Works()) && !workers()->is_outdated();
}

bool Daemon::IsAdmin(const std::string& identity) const {
  return std::ranges::count(config_.admins, identity) > 0;
}

absl::StatusOr<std::shared_ptr<LiveJob>> Daemon::AcceptJob(const Submitter& submitter,
                                                           JobRequest request) {
  return jobs_.Accept(submitter, std::move(request), workers());
}

absl::StatusOr<v1::ResolveResponse> Daemon::Resolve(const v1::ResolveRequest& request) const {
  v1::ResolveResponse response;
  const std::string_view target = request.target().empty() ? kOnnxTarget : request.target();
  ABSL_ASSIGN_OR_RETURN(*response.mutable_options(),
                        ResolveOptions(workers()->catalog(), request.options(), target));
  return response;
}

v1::DescribeResponse Daemon::Describe(const std::string& identity) const {
  v1::DescribeResponse response;
  response.set_version(SmeltVersion());
  response.set_identity(identity);
  *response.mutable_catalog() = workers()->catalog();
  v1::Limits& limits = *response.mutable_limits();
  limits.set_request_bytes(kRequestBytes);
  limits.set_model_bytes(config_.max_model_bytes);
  limits.set_nodes(config_.max_nodes);
  limits.set_nesting(config_.max_nesting);
  limits.set_folded_bytes(config_.max_folded_bytes);
  limits.set_job_seconds(config_.max_job_seconds);
  limits.set_worker_memory_bytes(config_.worker_memory);
  limits.set_queue_length(config_.max_queue_length);
  limits.set_jobs_per_identity(config_.max_jobs_per_identity);
  limits.set_bytes_per_identity(config_.max_bytes_per_identity);
  limits.set_calls_per_identity(config_.max_calls_per_identity);
  limits.set_transfers_per_identity(config_.max_transfers_per_identity);
  limits.set_idle_seconds(config_.max_idle_seconds);
  limits.set_grace_seconds(config_.grace_seconds);
  limits.set_record_seconds(config_.record_seconds);
  limits.set_measure_seconds(config_.max_measure_seconds);
  return response;
}

// The last round is for a private daemon, which seldom lives for a whole period.
void Daemon::KeepHouse() {
  Ledger& ledger = store_->ledger();
  do {
    ledger.Trim();
    malloc_trim(0);  // or each thread's arena keeps the peak of a burst
    metrics_.store_bytes.Set(ledger.bytes());
    metrics_.store_evictions.Increment(ledger.evictions() - metrics_.store_evictions.Value());
  } while (!stopping_.WaitForNotificationWithTimeout(kTrimPeriod));
  ledger.Trim();
}

}  // namespace smelt::server
