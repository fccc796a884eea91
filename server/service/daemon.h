// The daemon's parts, and what its calls do, without the transport.
#ifndef SERVER_SERVICE_DAEMON_H_
#define SERVER_SERVICE_DAEMON_H_

#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "server/service/access.h"
#include "server/service/config.h"
#include "server/service/jobs.h"
#include "server/service/metrics.h"
#include "server/store/store.h"
#include "smelt/v1/service.pb.h"

namespace smelt::server {

class Daemon {
 public:
  static absl::StatusOr<std::unique_ptr<Daemon>> Start(Config config);
  ~Daemon();

  const Config& config() const { return config_; }
  Store& store() { return *store_; }
  Metrics& metrics() { return metrics_; }

  absl::StatusOr<std::string> Identify(const Credentials& credentials) const;

  // Whether the store and the workers are in order.
  bool CanWork() const;

  bool IsAdmin(const std::string& identity) const;

  absl::StatusOr<std::shared_ptr<LiveJob>> AcceptJob(const Submitter& submitter,
                                                     JobRequest request);
  LiveJobs& live_jobs() { return jobs_.live(); }
  absl::StatusOr<v1::ResolveResponse> Resolve(const v1::ResolveRequest& request) const;
  v1::DescribeResponse Describe(const std::string& identity) const;

  // Reads plugins, pipelines and tokens again: all of them, or on any error none.
  absl::Status Reload();

 private:
  Daemon(Config config, std::unique_ptr<Store> store);
  absl::Status Load();
  std::shared_ptr<WorkerPool> workers() const;
  void KeepHouse();

  const Config config_;
  const std::unique_ptr<Store> store_;
  Metrics metrics_;

  absl::Mutex loading_;
  mutable absl::Mutex mutex_;
  Access access_;
  std::shared_ptr<WorkerPool> workers_;

  Jobs jobs_;
  absl::Notification stopping_;
  std::jthread housekeeper_;
  std::jthread bucket_watcher_;  // apart, as a request may hang
};

}  // namespace smelt::server

#endif  // SERVER_SERVICE_DAEMON_H_
