// Everything that an operator can set, with its defaults. A limit of 0 means none.
#ifndef SERVER_SERVICE_CONFIG_H_
#define SERVER_SERVICE_CONFIG_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "sdk/support/command_line.h"
#include "server/store/bucket.h"

namespace smelt::server {

inline constexpr int64_t kGiB = int64_t{1} << 30;
inline constexpr int kRequestBytes = 4 << 20;

// Left for FitToMachine to decide.
inline constexpr int64_t kAutomatic = -1;

struct Config {
  // Serves only its parent, over standard input.
  bool is_private = false;

  std::string listen = "127.0.0.1:7433";
  std::string metrics_listen;
  int64_t drain_seconds = 120;

  std::vector<std::string> plugin_dirs;
  std::vector<std::string> pipeline_dirs;
  int64_t workers = kAutomatic;
  int64_t worker_memory = kAutomatic;

  int64_t grace_seconds = 300;
  int64_t record_seconds = 86400;

  std::string store;
  bool store_is_temporary = false;  // the private daemon's parent deletes it
  std::string cache_dir;
  int64_t store_capacity = 100 * kGiB;
  int64_t lease_seconds = 600;
  S3Options s3;

  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  std::string token_file;
  std::vector<std::string> admins;
  bool allow_anonymous = false;

  int64_t max_model_bytes = 32 * kGiB;
  int64_t max_nodes = 2'000'000;
  int64_t max_nesting = 64;
  int64_t max_folded_bytes = 4 * kGiB;
  int64_t max_job_seconds = 1800;
  int64_t max_queue_length = 1024;
  int64_t max_jobs_per_identity = 256;
  int64_t max_bytes_per_identity = 100 * kGiB;
  int64_t max_calls_per_identity = 512;
  int64_t max_transfers_per_identity = 128;
  int64_t max_idle_seconds = 60;
  int64_t max_measure_seconds = 60;
};

// A limit in seconds, where 0 means none.
inline absl::Duration TimeLimit(int64_t seconds) {
  return seconds > 0 ? absl::Seconds(seconds) : absl::InfiniteDuration();
}

// The defaults of a private daemon, whose one user needs no protection from others.
Config PrivateConfig();

// In the user's cache folder. Empty if there is none.
std::string DefaultStoreFolder();

// The flags that fill `config`. A private daemon has none that concern the network.
std::vector<Flag> ConfigFlags(Config& config);

}  // namespace smelt::server

#endif  // SERVER_SERVICE_CONFIG_H_
