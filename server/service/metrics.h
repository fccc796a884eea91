// Prometheus metrics, and the HTTP port that serves them and the probes. No label takes its values
// from a client or a model, so their number is bounded.
#ifndef SERVER_SERVICE_METRICS_H_
#define SERVER_SERVICE_METRICS_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "prometheus/counter.h"
#include "prometheus/family.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"

namespace prometheus {
class Exposer;
}

namespace smelt::v1 {
class Report;
}

namespace smelt::server {

struct Metrics {
  Metrics();

  void CountRequest(const std::string& method, absl::StatusCode code, double seconds);
  void CountPasses(const v1::Report& report);

  using Counters = prometheus::Family<prometheus::Counter>;
  const std::shared_ptr<prometheus::Registry> registry;
  Counters& requests;
  prometheus::Family<prometheus::Histogram>& request_seconds;
  prometheus::Histogram& queue_seconds;
  prometheus::Histogram& run_seconds;
  prometheus::Gauge& jobs_queued;
  prometheus::Gauge& jobs_running;
  prometheus::Gauge& jobs_unattended;
  Counters& jobs_ended;  // by state
  prometheus::Gauge& workers;
  Counters& pass_runs;
  Counters& pass_seconds;
  Counters& pass_rewrites;
  Counters& pass_nodes_removed;
  Counters& cache_lookups;   // by result: hit, joined, miss
  Counters& transfer_bytes;  // by direction: upload, download
  Counters& spared_bytes;    // likewise
  Counters& measurements;    // by result: measured, not_measured
  prometheus::Counter& measure_seconds;
  Counters& worker_restarts;  // by reason: cancelled, crash, killed, memory, timeout
  Counters& reloads;          // by result: ok, failed
  prometheus::Gauge& store_bytes;
  prometheus::Counter& store_evictions;
};

// Serves /metrics, /healthz and /readyz.
class MetricsServer {
 public:
  static absl::StatusOr<std::unique_ptr<MetricsServer>> Start(const std::string& address,
                                                              const Metrics& metrics);
  ~MetricsServer();

  // With the port that was chosen, if it was given as 0.
  const std::string& address() const { return address_; }

  // Unless ready, /readyz answers 404. After an error the port is closed, until the next call.
  absl::Status SetReady(bool ready) {
    return exposer_ != nullptr && ready == is_ready_ ? absl::OkStatus() : Listen(ready);
  }

 private:
  MetricsServer(std::string address, const Metrics& metrics);
  absl::Status Listen(bool ready);

  std::string address_;
  bool is_ready_ = false;
  const std::shared_ptr<prometheus::Registry> registry_;
  const std::shared_ptr<prometheus::Registry> empty_;
  std::unique_ptr<prometheus::Exposer> exposer_;
};

}  // namespace smelt::server

#endif  // SERVER_SERVICE_METRICS_H_
