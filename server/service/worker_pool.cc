#include "server/service/worker_pool.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "server/pipeline/resolve/resolve.h"
#include "server/service/log.h"
#include "server/service/metrics.h"
#include "server/service/named_pipelines.h"

namespace smelt::server {
namespace {

constexpr absl::Duration kLoadTime = absl::Minutes(1);
// A process keeps something of each job, as the linker does, and grows slower with it.
constexpr int64_t kJobsInOneWorker = 1000;

const char* RestartReason(absl::StatusCode cause) {
  switch (cause) {
    case absl::StatusCode::kCancelled:
      return "cancelled";
    case absl::StatusCode::kAborted:
      return "killed";
    case absl::StatusCode::kResourceExhausted:
      return "memory";
    case absl::StatusCode::kDeadlineExceeded:
      return "timeout";
    default:
      return "crash";
  }
}

Interrupt WhenLoadingHangs() {
  return [deadline = absl::Now() + kLoadTime] {
    return absl::Now() < deadline ? absl::OkStatus() : absl::DeadlineExceededError("hung");
  };
}

absl::Status OfAWorker(const absl::Status& status) {
  return {status.code(), absl::StrCat("a worker ", status.message())};
}

}  // namespace

WorkerPool::WorkerPool(const Config& config, PluginFolders plugins, Metrics& metrics)
    : plugins_(std::move(plugins)), metrics_(metrics) {
  for (const std::string& folder : plugins_.folders()) setup_.add_plugin_dirs(folder);
  setup_.set_memory_bytes(config.worker_memory);
  setup_.set_max_nodes(config.max_nodes);
  setup_.set_max_nesting(config.max_nesting);
  setup_.set_max_folded_bytes(config.max_folded_bytes);
}

absl::StatusOr<std::shared_ptr<WorkerPool>> WorkerPool::Start(const Config& config,
                                                              TemporaryPath space,
                                                              Metrics& metrics) {
  ABSL_ASSIGN_OR_RETURN(auto plugins, PluginFolders::Snapshot(config, std::move(space)));
  std::shared_ptr<WorkerPool> pool(new WorkerPool(config, std::move(plugins), metrics));
  ABSL_RETURN_IF_ERROR(pool->AddWorker());
  ABSL_RETURN_IF_ERROR(pool->ReadCatalog(config));
  for (int i = 1; i < config.workers; ++i) ABSL_RETURN_IF_ERROR(pool->AddWorker());
  return pool;
}

absl::Status WorkerPool::ReadCatalog(const Config& config) {
  const absl::StatusOr<const worker::Ready*> ready = idle_.front()->AwaitReady(WhenLoadingHangs());
  const std::string error = ready.ok() ? (*ready)->error()
                                       : absl::StrCat("a worker ", ready.status().message(),
                                                      " while loading plugins from ",
                                                      absl::StrJoin(plugins_.folders(), " and "));
  if (!error.empty()) return absl::FailedPreconditionError(plugins_.WithOriginalPaths(error));
  fingerprint_ = (*ready)->fingerprint();
  catalog_ = (*ready)->catalog();
  backends_with_tools_ = {(*ready)->backends_with_tools().begin(),
                          (*ready)->backends_with_tools().end()};
  for (v1::PluginInfo& plugin : *catalog_.mutable_plugins()) {
    plugin.set_path(plugins_.WithOriginalPaths(plugin.path()));
  }
  return AddNamedPipelines(config.pipeline_dirs, catalog_);
}

absl::Status WorkerPool::AddWorker() {
  ABSL_ASSIGN_OR_RETURN(auto worker, WorkerProcess::Start(setup_));
  const absl::MutexLock lock(mutex_);
  idle_.insert(idle_.begin(), std::move(worker));  // behind those that are ready
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<WorkerProcess>> WorkerPool::TakeWorker() {
  std::unique_ptr<WorkerProcess> worker;
  {
    const absl::MutexLock lock(mutex_);
    if (!idle_.empty()) {
      worker = std::move(idle_.back());
      idle_.pop_back();
    }
  }
  if (worker != nullptr && !worker->HasDied()) return worker;
  if (worker != nullptr) CountRestart(absl::StatusCode::kAborted);
  return WorkerProcess::Start(setup_);
}

// Otherwise its results would be cached under the other code's key.
absl::Status WorkerPool::CheckSameCode(WorkerProcess& worker, const Interrupt& interrupt) {
  ABSL_ASSIGN_OR_RETURN(const worker::Ready* ready, worker.AwaitReady(interrupt));
  if (ready->fingerprint() == fingerprint_) return absl::OkStatus();
  is_outdated_ = true;
  return absl::FailedPreconditionError(
      "found that Smelt's own files have changed; the daemon needs a restart");
}

std::string WorkerPool::WithTools(std::string_view target, std::string_view fallback) const {
  std::string key;
  for (const std::string_view backend : {BackendOf(target), BackendOf(fallback)}) {
    if (backends_with_tools_.contains(backend)) absl::StrAppend(&key, backend, " ");
  }
  return key;
}

absl::StatusOr<std::unique_ptr<WorkerProcess>> WorkerPool::StartSpare() {
  ABSL_ASSIGN_OR_RETURN(auto worker, WorkerProcess::Start(setup_));
  ABSL_RETURN_IF_ERROR(OfAWorker(CheckSameCode(*worker, WhenLoadingHangs())));
  return worker;
}

absl::StatusOr<std::string> WorkerPool::ToolsFor(const std::string& target,
                                                 const std::string& fallback) {
  const std::string key = WithTools(target, fallback);
  if (key.empty()) return "";
  const absl::MutexLock one_at_a_time(asking_for_tools_);
  {
    const absl::MutexLock lock(mutex_);
    if (const auto known = tools_.find(key); known != tools_.end()) return known->second;
  }
  worker::Job job;
  job.set_only_tools(true);
  job.set_target(target);
  job.mutable_options()->set_fallback(fallback);
  // Not one of the pool, as a cached answer waits for no other job.
  ABSL_ASSIGN_OR_RETURN(const auto worker, StartSpare());
  const auto done = worker->Run(job, WhenLoadingHangs(), [](const worker::Event&) {});
  if (!done.ok()) return OfAWorker(done.status());
  const absl::MutexLock lock(mutex_);
  return tools_[key] = done->tools();
}

absl::StatusOr<worker::Done> WorkerPool::Run(
    const worker::Job& job, Solo& solo, const Interrupt& interrupt,
    const std::function<void(const worker::Event&)>& on_event) {
  ABSL_ASSIGN_OR_RETURN(auto worker, TakeWorker());
  absl::StatusOr<worker::Done> done;
  {
    const Solo::Busy busy(solo, *worker);
    const absl::Status ready = CheckSameCode(*worker, interrupt);
    done = ready.ok() ? worker->Run(job, interrupt, on_event) : ready;
  }
  if (done.ok()) {
    const absl::MutexLock lock(mutex_);
    tools_[WithTools(job.target(), job.options().fallback())] = done->tools();
    if (worker->jobs() < kJobsInOneWorker) {
      idle_.push_back(std::move(worker));
      return done;
    }
  }
  worker.reset();
  if (!done.ok()) CountRestart(done.status().code());
  AddWorker().IgnoreError();  // the next job tries again, and reports it
  return done;
}

void WorkerPool::CountRestart(absl::StatusCode cause) {
  metrics_.worker_restarts.Add({{"reason", RestartReason(cause)}}).Increment();
  Log(Severity::kWarning, "worker_replaced", {{"reason", RestartReason(cause)}});
}

}  // namespace smelt::server
