// The daemon's gRPC front: its services, with health and reflection.
#ifndef SERVER_SERVICE_RPC_SERVER_H_
#define SERVER_SERVICE_RPC_SERVER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "sdk/support/file.h"

namespace smelt::server {

class Daemon;

class RpcServer {
 public:
  // Listens as the daemon's configuration says, or with `connection`, serves only that socket.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(Daemon& daemon,
                                                          const File* connection = nullptr);
  // Cancels the calls that are left.
  virtual ~RpcServer() = default;

  // With the port that was chosen, if it was given as 0.
  virtual const std::string& address() const = 0;

  // To be called often. Ends the calls that have stalled, and returns whether a new one would be
  // served, which health then says too.
  virtual bool Tend() = 0;

  // Turns health to NOT_SERVING, and refuses new calls, but for those that finish earlier work.
  virtual void StartDraining() = 0;
  virtual bool Drained() const = 0;
};

}  // namespace smelt::server

#endif  // SERVER_SERVICE_RPC_SERVER_H_
