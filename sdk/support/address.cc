#include "sdk/support/address.h"

#include <arpa/inet.h>

#include "absl/strings/str_cat.h"

namespace smelt {

bool IsLocalAddress(std::string_view address) {
  if (address.starts_with("unix:") || address.starts_with("unix-abstract:")) return true;
  const std::string host(address.substr(0, address.rfind(':')));
  in_addr ipv4 = {};
  if (inet_pton(AF_INET, host.c_str(), &ipv4) == 1) return ntohl(ipv4.s_addr) >> 24 == 127;
  return host == "localhost" || host == "[::1]";
}

std::string WithPort(std::string_view address, int port) {
  if (!address.ends_with(":0")) return std::string(address);
  return absl::StrCat(address.substr(0, address.size() - 1), port);
}

absl::Status CannotListen(std::string_view address) {
  return absl::UnavailableError(absl::StrCat(
      "cannot listen on ", address, ": the port is taken, or this is no address of this machine"));
}

}  // namespace smelt
