#include "server/service/worker_process.h"

#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace smelt::server {
namespace {

constexpr int kInterruptMilliseconds = 50;

absl::Status CauseOfDeath(int wait_status) {
  if (WIFEXITED(wait_status)) {
    const int status = WEXITSTATUS(wait_status);
    if (status == kOutOfMemoryStatus) return absl::ResourceExhaustedError("ran out of memory");
    return absl::InternalError(absl::StrCat("exited with status ", status));
  }
  const int signal = WTERMSIG(wait_status);
  if (signal == SIGKILL || signal == SIGTERM) {
    return absl::AbortedError("was killed, perhaps by the kernel for lack of memory");
  }
  return absl::InternalError(absl::StrCat("crashed (", strsignal(signal), ")"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<WorkerProcess>> WorkerProcess::Start(const worker::Setup& setup) {
  ABSL_ASSIGN_OR_RETURN(auto process, ChildProcess::Start({ProgramFolder() + "/smelt-worker"}));
  std::unique_ptr<WorkerProcess> started(new WorkerProcess(std::move(process)));
  started->channel_.Send(setup);  // if it is dead already, the next Receive says why
  return started;
}

absl::Status WorkerProcess::Receive(google::protobuf::MessageLite& message,
                                    const Interrupt& interrupt) {
  for (;;) {
    ABSL_RETURN_IF_ERROR(interrupt());
    switch (channel_.Receive(message, kInterruptMilliseconds)) {
      case Channel::Received::kMessage:
        return absl::OkStatus();
      case Channel::Received::kClosed:
        return CauseOfDeath(process_->Kill());
      case Channel::Received::kUnreadable:
        return absl::InternalError("sent an unreadable answer");
      case Channel::Received::kNothingYet:
        break;
    }
  }
}

absl::StatusOr<const worker::Ready*> WorkerProcess::AwaitReady(const Interrupt& interrupt) {
  if (!ready_) {
    ABSL_RETURN_IF_ERROR(Receive(ready_.emplace(), interrupt));
  }
  return &*ready_;
}

absl::StatusOr<worker::Done> WorkerProcess::Run(
    const worker::Job& job, const Interrupt& interrupt,
    const std::function<void(const worker::Event&)>& on_event) {
  ++jobs_;
  channel_.Send(job);
  for (worker::Event event;;) {
    ABSL_RETURN_IF_ERROR(Receive(event, interrupt));
    if (event.has_done()) return std::move(*event.mutable_done());
    on_event(event);
  }
}

}  // namespace smelt::server
