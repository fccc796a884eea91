#include "server/worker/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>

namespace smelt::server {

using Length = uint32_t;

bool Channel::Send(const google::protobuf::MessageLite& message) const {
  std::string frame(sizeof(Length), '\0');
  if (!message.AppendToString(&frame)) return false;
  const Length length = frame.size() - sizeof(Length);
  std::memcpy(frame.data(), &length, sizeof length);
  for (std::string_view rest = frame; !rest.empty();) {
    const ssize_t sent = TEMP_FAILURE_RETRY(send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL));
    if (sent < 0) return false;
    rest.remove_prefix(sent);
  }
  return true;
}

Channel::Received Channel::Receive(google::protobuf::MessageLite& message, int milliseconds) {
  for (;;) {
    Length length = 0;
    if (pending_.size() >= sizeof length) std::memcpy(&length, pending_.data(), sizeof length);
    if (pending_.size() >= sizeof length + length) {
      const bool parsed =
          message.ParseFromString(std::string_view(pending_).substr(sizeof length, length));
      pending_ = pending_.substr(sizeof length + length);
      return parsed ? Received::kMessage : Received::kUnreadable;
    }
    pollfd request = {.fd = socket_, .events = POLLIN};
    if (TEMP_FAILURE_RETRY(poll(&request, 1, milliseconds)) == 0) return Received::kNothingYet;
    std::array<char, 1 << 16> buffer;
    const ssize_t got = TEMP_FAILURE_RETRY(read(socket_, buffer.data(), buffer.size()));
    if (got <= 0) return Received::kClosed;
    pending_.append(buffer.data(), got);
  }
}

}  // namespace smelt::server
