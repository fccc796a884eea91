#include "server/service/config.h"

#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"

namespace smelt::server {
namespace {

std::vector<Flag> NetworkFlags(Config& c) {
  return {
      {"--listen", "ADDRESS", &c.listen, "HOST:PORT or unix:PATH; 127.0.0.1:7433 by default"},
      {"--metrics-listen", "ADDRESS", &c.metrics_listen,
       "HOST:PORT for /metrics, /healthz and /readyz"},
      {"--drain-seconds", "N", &c.drain_seconds, "How long jobs may go on after SIGTERM"},
      {"--grace-seconds", "N", &c.grace_seconds,
       "How long a job goes on after its client's connection drops; 0 for ever"},
      {"--record-seconds", "N", &c.record_seconds,
       "How long a job can be looked up after its end; 0 for ever"},
  };
}

std::vector<Flag> AccessFlags(Config& c) {
  return {
      {"--tls-cert", "FILE", &c.tls_cert, "Serve TLS with this certificate chain, in PEM"},
      {"--tls-key", "FILE", &c.tls_key, "Its private key"},
      {"--tls-client-ca", "FILE", &c.tls_client_ca,
       "Require client certificates from this authority; the common name is the identity"},
      {"--token-file", "FILE", &c.token_file, "Accept bearer tokens; a line is IDENTITY TOKEN"},
      {"--admin", "IDENTITY", &c.admins, "Let this identity reload, and see and cancel all jobs"},
      {"--allow-anonymous", "", &c.allow_anonymous,
       "Listen beyond loopback without authentication"},
  };
}

std::vector<Flag> WorkerFlags(Config& c) {
  return {
      {"--plugin-dir", "DIR", &c.plugin_dirs, "Load these plugins besides the bundled ones"},
      {"--pipeline-dir", "DIR", &c.pipeline_dirs, "Offer each .txtpb file as a named pipeline"},
      {"--workers", "N", &c.workers, "Jobs that run at once; by default one a core"},
      {"--worker-memory", "BYTES", Bytes{&c.worker_memory},
       "What a job may allocate; by default an equal share of the memory"},
  };
}

std::vector<Flag> StoreFlags(Config& c) {
  return {
      {"--store", "DIR|s3://BUCKET/PREFIX", &c.store,
       "Where blobs and results are kept; by default smelt/store in the user's cache folder"},
      {"--store-capacity", "BYTES", Bytes{&c.store_capacity}, "Evict above this size"},
      {"--lease-seconds", "N", &c.lease_seconds, "Evict nothing this soon after its last use"},
      {"--cache-dir", "DIR", &c.cache_dir, "With S3: the folder for local copies"},
      {"--s3-endpoint", "URL", &c.s3.endpoint, "An S3-compatible server"},
      {"--s3-path-style", "", &c.s3.path_style, "Put the bucket in the path, not in the host name"},
      {.names = "--s3-checksums",
       .value = &c.s3.checksums,
       .help = "Send checksums wherever they are supported, or only where required",
       .choices = {"supported", "required"}},
  };
}

std::vector<Flag> LimitFlags(Config& c) {
  return {
      {"--max-model-bytes", "BYTES", Bytes{&c.max_model_bytes}, "A model with its external data"},
      {"--max-nodes", "N", &c.max_nodes, "Nodes in a model"},
      {"--max-nesting", "N", &c.max_nesting, "Depth of subgraphs"},
      {"--max-folded-bytes", "BYTES", Bytes{&c.max_folded_bytes}, "One folded constant"},
      {"--max-job-seconds", "N", &c.max_job_seconds, "A job's time in a worker"},
      {"--max-queue-length", "N", &c.max_queue_length, "Jobs that wait for a worker"},
      {"--max-jobs-per-identity", "N", &c.max_jobs_per_identity, "Waiting or running"},
      {"--max-bytes-per-identity", "BYTES", Bytes{&c.max_bytes_per_identity}, "In the store"},
      {"--max-calls-per-identity", "N", &c.max_calls_per_identity, "Open, of any kind"},
      {"--max-transfers-per-identity", "N", &c.max_transfers_per_identity,
       "Open uploads and downloads"},
      {"--max-idle-seconds", "N", &c.max_idle_seconds,
       "A call's wait for its caller to send or take a message"},
      {"--max-measure-seconds", "N", &c.max_measure_seconds,
       "A measurement, during which the other jobs pause"},
  };
}

}  // namespace

Config PrivateConfig() {
  return {.is_private = true,
          .workers = 1,
          .worker_memory = 0,
          .store_capacity = 10 * kGiB,
          .lease_seconds = 60,
          .max_model_bytes = 0,
          .max_job_seconds = 0,
          .max_bytes_per_identity = 0,
          .max_idle_seconds = 0,
          .max_measure_seconds = 0};
}

std::string DefaultStoreFolder() {
  for (const auto& [variable, rest] : {std::pair{"XDG_CACHE_HOME", ""}, {"HOME", "/.cache"}}) {
    const char* base = std::getenv(variable);
    if (base != nullptr && *base != '\0') return std::string(base) + rest + "/smelt/store";
  }
  return "";
}

std::vector<Flag> ConfigFlags(Config& config) {
  std::vector<Flag> flags;
  if (!config.is_private) {
    AddGroup(flags, "Network", NetworkFlags(config));
    AddGroup(flags, "Access", AccessFlags(config));
  }
  AddGroup(flags, "Workers", WorkerFlags(config));
  AddGroup(flags, "Store", StoreFlags(config));
  AddGroup(flags, "Limits (0 for none; sizes may have a unit, as in 4GiB)", LimitFlags(config));
  for (Flag& flag : flags) {
    const std::string words = absl::StrReplaceAll(flag.names.substr(2), {{"-", "_"}});
    flag.environment = "SMELTD_" + absl::AsciiStrToUpper(words);
  }
  return flags;
}

}  // namespace smelt::server
