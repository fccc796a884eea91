#include "server/service/metrics.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "prometheus/exposer.h"
#include "sdk/support/address.h"
#include "sdk/support/command_line.h"
#include "smelt/v1/report.pb.h"

namespace smelt::server {
namespace {

using prometheus::Registry;

prometheus::Histogram::BucketBoundaries Seconds() {
  return {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
          1,     2.5,    5,     10,   30,    60,   300, 1800};
}

auto& CounterFamily(Registry& registry, const char* name, const char* help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
}

auto& GaugeFamily(Registry& registry, const char* name, const char* help) {
  return prometheus::BuildGauge().Name(name).Help(help).Register(registry);
}

auto& HistogramFamily(Registry& registry, const char* name, const char* help) {
  return prometheus::BuildHistogram().Name(name).Help(help).Register(registry);
}

// A series that starts at its first increment has no rate, and so hides that increment.
auto& StartAtZero(Metrics::Counters& family, const char* label,
                  std::initializer_list<const char*> values) {
  for (const char* value : values) family.Add({{label, value}});
  return family;
}

}  // namespace

Metrics::Metrics()
    : registry(std::make_shared<Registry>()),
      requests(CounterFamily(*registry, "smelt_requests_total", "Finished calls.")),
      request_seconds(
          HistogramFamily(*registry, "smelt_request_duration_seconds", "Time to finish a call.")),
      queue_seconds(
          HistogramFamily(*registry, "smelt_job_queue_seconds", "Time waiting for a worker.")
              .Add({}, Seconds())),
      run_seconds(HistogramFamily(*registry, "smelt_job_run_seconds", "Time from queue to result.")
                      .Add({}, Seconds())),
      jobs_queued(
          GaugeFamily(*registry, "smelt_jobs_queued", "Jobs waiting for a worker.").Add({})),
      jobs_running(GaugeFamily(*registry, "smelt_jobs_running", "Jobs in a worker.").Add({})),
      jobs_unattended(GaugeFamily(*registry, "smelt_jobs_unattended",
                                  "Jobs that wait or run with no call open for them.")
                          .Add({})),
      jobs_ended(
          StartAtZero(CounterFamily(*registry, "smelt_jobs_ended_total", "Jobs, by their end."),
                      "state", {"succeeded", "failed", "cancelled", "abandoned", "lost"})),
      workers(GaugeFamily(*registry, "smelt_workers", "Jobs that may run at once.").Add({})),
      pass_runs(CounterFamily(*registry, "smelt_pass_runs_total", "Uses of a pass, by outcome.")),
      pass_seconds(CounterFamily(*registry, "smelt_pass_seconds_total", "Time spent in a pass.")),
      pass_rewrites(
          CounterFamily(*registry, "smelt_pass_rewrites_total", "Rewrites that took effect.")),
      pass_nodes_removed(CounterFamily(*registry, "smelt_pass_nodes_removed_total",
                                       "Nodes by which a pass shrank graphs.")),
      cache_lookups(StartAtZero(CounterFamily(*registry, "smelt_cache_lookups_total",
                                              "Jobs that asked the result cache."),
                                "result", {"hit", "joined", "miss"})),
      transfer_bytes(StartAtZero(
          CounterFamily(*registry, "smelt_transfer_bytes_total", "Blob bytes from and to clients."),
          "direction", {"upload", "download"})),
      spared_bytes(StartAtZero(CounterFamily(*registry, "smelt_transfer_spared_bytes_total",
                                             "Blob bytes that the other side already had."),
                               "direction", {"upload", "download"})),
      measurements(StartAtZero(CounterFamily(*registry, "smelt_measurements_total",
                                             "Bundles that a job asked to have timed."),
                               "result", {"measured", "not_measured"})),
      measure_seconds(CounterFamily(*registry, "smelt_measure_seconds_total",
                                    "Time in which a measurement had the cores alone.")
                          .Add({})),
      worker_restarts(StartAtZero(CounterFamily(*registry, "smelt_worker_restarts_total",
                                                "Workers that had to be replaced."),
                                  "reason", {"cancelled", "crash", "killed", "memory", "timeout"})),
      reloads(StartAtZero(CounterFamily(*registry, "smelt_reloads_total", "Attempts to reload."),
                          "result", {"ok", "failed"})),
      store_bytes(
          GaugeFamily(*registry, "smelt_store_bytes", "Size of the store's folder.").Add({})),
      store_evictions(
          CounterFamily(*registry, "smelt_store_evictions_total", "Files evicted.").Add({})) {
  GaugeFamily(*registry, "smelt_build_info", "Always 1.")
      .Add({{"version", std::string(SmeltVersion())}})
      .Set(1);
}

void Metrics::CountRequest(const std::string& method, absl::StatusCode code, double seconds) {
  requests.Add({{"method", method}, {"code", absl::StatusCodeToString(code)}}).Increment();
  request_seconds.Add({{"method", method}}, Seconds()).Observe(seconds);
}

void Metrics::CountPasses(const v1::Report& report) {
  for (const v1::PassReport& pass : report.passes()) {
    if (pass.outcome() == v1::PassReport::SKIPPED) continue;
    // Not the full name, whose stage a client may choose.
    const std::string& name = pass.name();
    pass_runs.Add({{"pass", name}, {"outcome", v1::PassReport::Outcome_Name(pass.outcome())}})
        .Increment();
    const prometheus::Labels labels = {{"pass", name}};
    pass_seconds.Add(labels).Increment(pass.seconds());
    pass_rewrites.Add(labels).Increment(pass.rewrites());
    pass_nodes_removed.Add(labels).Increment(std::max<int64_t>(0, -pass.node_change()));
  }
}

MetricsServer::MetricsServer(std::string address, const Metrics& metrics)
    : address_(std::move(address)),
      registry_(metrics.registry),
      empty_(std::make_shared<Registry>()) {}

MetricsServer::~MetricsServer() = default;

absl::StatusOr<std::unique_ptr<MetricsServer>> MetricsServer::Start(const std::string& address,
                                                                    const Metrics& metrics) {
  std::unique_ptr<MetricsServer> server(new MetricsServer(address, metrics));
  ABSL_RETURN_IF_ERROR(server->Listen(/*ready=*/true));
  return server;
}

// An Exposer cannot drop a path, so it is replaced by one that lacks it.
absl::Status MetricsServer::Listen(bool ready) {
  exposer_.reset();
  is_ready_ = ready;
  try {
    // A connection holds a thread until it has asked, so a silent one must not stay long.
    exposer_ = std::make_unique<prometheus::Exposer>(std::vector<std::string>{
        "listening_ports", address_, "num_threads", "8", "request_timeout_ms", "2000"});
  } catch (const std::exception&) {
    return CannotListen(address_);
  }
  address_ = WithPort(address_, exposer_->GetListeningPorts().front());
  exposer_->RegisterCollectable(registry_);
  exposer_->RegisterCollectable(empty_, "/healthz");
  if (ready) exposer_->RegisterCollectable(empty_, "/readyz");
  return absl::OkStatus();
}

}  // namespace smelt::server
