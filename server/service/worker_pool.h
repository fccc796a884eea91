// One generation of workers, all with the same plugins. A reload makes a new pool; jobs hold the
// one that accepted them, which ends with the last of them.
#ifndef SERVER_SERVICE_WORKER_POOL_H_
#define SERVER_SERVICE_WORKER_POOL_H_

#include <atomic>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/service/config.h"
#include "server/service/plugin_folders.h"
#include "server/service/solo.h"

namespace smelt::server {

struct Metrics;

class WorkerPool {
 public:
  // Fails if a plugin or a named pipeline is bad. `space` takes the copies of the plugins.
  static absl::StatusOr<std::shared_ptr<WorkerPool>> Start(const Config& config,
                                                           TemporaryPath space, Metrics& metrics);

  const v1::Catalog& catalog() const { return catalog_; }
  // Changes with the worker's program and with any plugin.
  const std::string& fingerprint() const { return fingerprint_; }
  // Of the tools that backends load late: as the last such job found them, or else as a new worker
  // does.
  absl::StatusOr<std::string> ToolsFor(const std::string& target, const std::string& fallback);
  // Whether Smelt's files have been replaced, so that no new worker can serve.
  bool is_outdated() const { return is_outdated_; }

  // Runs the job on a worker of its own; the caller bounds how many run at once. An error is that
  // of WorkerProcess, and the worker is then replaced.
  absl::StatusOr<worker::Done> Run(const worker::Job& job, Solo& solo, const Interrupt& interrupt,
                                   const std::function<void(const worker::Event&)>& on_event);
  // A new worker that is ready, and not one of the pool.
  absl::StatusOr<std::unique_ptr<WorkerProcess>> StartSpare();

 private:
  WorkerPool(const Config& config, PluginFolders plugins, Metrics& metrics);
  absl::Status ReadCatalog(const Config& config);
  absl::Status AddWorker();
  absl::StatusOr<std::unique_ptr<WorkerProcess>> TakeWorker();
  absl::Status CheckSameCode(WorkerProcess& worker, const Interrupt& interrupt);
  // Those of a job's backends that have tools, as a key.
  std::string WithTools(std::string_view target, std::string_view fallback) const;
  void CountRestart(absl::StatusCode cause);

  const PluginFolders plugins_;
  Metrics& metrics_;
  worker::Setup setup_;
  v1::Catalog catalog_;
  std::string fingerprint_;
  std::set<std::string, std::less<>> backends_with_tools_;
  std::atomic<bool> is_outdated_ = false;
  absl::Mutex asking_for_tools_;
  absl::Mutex mutex_;
  std::map<std::string, std::string> tools_;
  std::vector<std::unique_ptr<WorkerProcess>> idle_;
};

}  // namespace smelt::server

#endif  // SERVER_SERVICE_WORKER_POOL_H_
