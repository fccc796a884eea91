#include "server/service/probe.h"

#include <netdb.h>
#include <sys/socket.h>

#include <memory>

#include "absl/status/status_macros.h"
#include "absl/strings/str_replace.h"
#include "sdk/support/command_line.h"
#include "sdk/support/file.h"

namespace smelt::server {

absl::Status ProbeReadiness(const std::string& address) {
  const size_t colon = address.rfind(':');
  const std::string host = absl::StrReplaceAll(address.substr(0, colon), {{"[", ""}, {"]", ""}});
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (colon == std::string::npos ||
      getaddrinfo(host.c_str(), address.c_str() + colon + 1, &hints, &found) != 0) {
    return UsageError("--probe needs the daemon's --metrics-listen");
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> peer(found, freeaddrinfo);
  const File connection(socket(peer->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0), address);
  const timeval patience = {.tv_sec = 3};
  setsockopt(connection.descriptor(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  if (connect(connection.descriptor(), peer->ai_addr, peer->ai_addrlen) != 0) {
    return FileError("reach", address);
  }
  ABSL_RETURN_IF_ERROR(connection.Write("GET /readyz HTTP/1.0\r\n\r\n"));
  std::string answer;
  ABSL_RETURN_IF_ERROR(connection.Read(std::string_view("HTTP/1.1 200").size(), answer));
  return answer.ends_with(" 200") ? absl::OkStatus() : absl::UnavailableError("it is not ready");
}

}  // namespace smelt::server
