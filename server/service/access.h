// Who a caller is.
#ifndef SERVER_SERVICE_ACCESS_H_
#define SERVER_SERVICE_ACCESS_H_

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/service/config.h"

namespace smelt::server {

// What a call shows.
struct Credentials {
  std::optional<std::string> authorization;  // the metadata of that name
  std::string certificate_name;              // from a client certificate that TLS has verified
};

class Access {
 public:
  // Reads the token file. Refuses a configuration that would open the daemon by accident.
  static absl::StatusOr<Access> Load(const Config& config);

  // A token wins over a certificate. Where neither is configured, everyone is "anonymous".
  absl::StatusOr<std::string> Identify(const Credentials& credentials) const;

 private:
  bool has_tokens_ = false;
  bool has_certificates_ = false;
  // By the token's digest, so that the time of a lookup says nothing about any token.
  std::map<std::string, std::string> identities_;
};

}  // namespace smelt::server

#endif  // SERVER_SERVICE_ACCESS_H_
