// The addresses of servers: "HOST:PORT", "[IPV6]:PORT" or "unix:PATH".
#ifndef SDK_SUPPORT_ADDRESS_H_
#define SDK_SUPPORT_ADDRESS_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace smelt {

// Whether only this machine can reach `address`.
bool IsLocalAddress(std::string_view address);

// `address` with `port` in place of a port of 0.
std::string WithPort(std::string_view address, int port);

absl::Status CannotListen(std::string_view address);

}  // namespace smelt

#endif  // SDK_SUPPORT_ADDRESS_H_
