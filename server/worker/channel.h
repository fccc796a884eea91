// The messages of worker.proto over a stream socket, each after its length.
#ifndef SERVER_WORKER_CHANNEL_H_
#define SERVER_WORKER_CHANNEL_H_

#include <string>

#include "google/protobuf/message_lite.h"
#include "sdk/support/file.h"

namespace smelt::server {

// The worker's exit status when an allocation fails.
inline constexpr int kOutOfMemoryStatus = 86;

class Channel {
 public:
  enum class Received { kMessage, kNothingYet, kClosed, kUnreadable };

  explicit Channel(const File& socket) : socket_(socket.descriptor()) {}

  // Returns false if the other side has gone.
  bool Send(const google::protobuf::MessageLite& message) const;
  // Gives up after this long without a byte, and loses nothing by that; -1 waits for ever.
  Received Receive(google::protobuf::MessageLite& message, int milliseconds = -1);

 private:
  int socket_;
  std::string pending_;
};

}  // namespace smelt::server

#endif  // SERVER_WORKER_CHANNEL_H_
