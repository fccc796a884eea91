// The health check of a container that holds no HTTP client.
#ifndef SERVER_SERVICE_PROBE_H_
#define SERVER_SERVICE_PROBE_H_

#include <string>

#include "absl/status/status.h"

namespace smelt::server {

// Whether the daemon whose --metrics-listen is `address` answers /readyz.
absl::Status ProbeReadiness(const std::string& address);

}  // namespace smelt::server

#endif  // SERVER_SERVICE_PROBE_H_
