// The addresses of servers: "HOST:PORT", "[IPV6]:PORT" or "unix:PATH".
#ifndef SDK_SUPPORT_ADDRESS_H_
#define SDK_SUPPORT_ADDRESS_H_

#include <string_view>

namespace smelt {

// Whether only this machine can reach `address`.
bool IsLocalAddress(std::string_view address);

}  // namespace smelt

#endif  // SDK_SUPPORT_ADDRESS_H_
