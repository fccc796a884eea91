// The daemon's side of one smelt-worker.
#ifndef SERVER_SERVICE_WORKER_PROCESS_H_
#define SERVER_SERVICE_WORKER_PROCESS_H_

#include <csignal>
#include <functional>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "sdk/support/process.h"
#include "server/worker/channel.h"
#include "worker.pb.h"

namespace smelt::server {

// Asked often while a worker is busy. An error ends the wait, and is returned from it.
using Interrupt = std::function<absl::Status()>;

// After any error the worker is of no more use. If it died, the message completes "The worker ..."
// and the code says how: ResourceExhausted for memory, Aborted if something outside killed it, and
// Internal for a crash.
class WorkerProcess {
 public:
  // Returns while the plugins are still loading.
  static absl::StatusOr<std::unique_ptr<WorkerProcess>> Start(const worker::Setup& setup);

  absl::StatusOr<const worker::Ready*> AwaitReady(const Interrupt& interrupt);
  absl::StatusOr<worker::Done> Run(const worker::Job& job, const Interrupt& interrupt,
                                   const std::function<void(const worker::Event&)>& on_event);

  int64_t jobs() const { return jobs_; }
  bool HasDied() const { return WaitForHangUp(process_->socket(), 0); }
  // Also to its own children. Any thread may call it.
  void Signal(int signal) const { kill(-process_->id(), signal); }

 private:
  explicit WorkerProcess(std::unique_ptr<ChildProcess> process)
      : process_(std::move(process)), channel_(process_->socket()) {}
  absl::Status Receive(google::protobuf::MessageLite& message, const Interrupt& interrupt);

  std::unique_ptr<ChildProcess> process_;
  Channel channel_;
  std::optional<worker::Ready> ready_;
  int64_t jobs_ = 0;
};

}  // namespace smelt::server

#endif  // SERVER_SERVICE_WORKER_PROCESS_H_
