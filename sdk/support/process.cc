#include "sdk/support/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>

#include "absl/status/status_macros.h"

namespace smelt {

absl::StatusOr<std::unique_ptr<ChildProcess>> ChildProcess::Start(
    std::vector<std::string> command) {
  std::array<int, 2> ends = {};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return FileError("start", command[0]);
  }
  File ours(ends[0], command[0]);
  const File theirs(ends[1], command[0]);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);

  std::vector<char*> words(command.size() + 1, nullptr);
  for (size_t i = 0; i < command.size(); ++i) words[i] = command[i].data();
  pid_t id = 0;
  const int error = posix_spawn(&id, words[0], &actions, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  errno = error;
  if (error != 0) return absl::InternalError(FileError("start", command[0]).message());
  return std::unique_ptr<ChildProcess>(new ChildProcess(id, std::move(ours)));
}

int ChildProcess::Stop() {
  shutdown(socket_.descriptor(), SHUT_RDWR);
  return Wait();
}

int ChildProcess::Kill() {
  if (!ended_) kill(-id_, SIGKILL);
  return Wait();
}

int ChildProcess::Wait() {
  if (!std::exchange(ended_, true)) TEMP_FAILURE_RETRY(waitpid(id_, &status_, 0));
  return status_;
}

absl::StatusOr<File> TakeParentSocket() {
  int type = 0;
  socklen_t size = sizeof type;
  if (getsockopt(STDIN_FILENO, SOL_SOCKET, SO_TYPE, &type, &size) != 0) {
    return absl::FailedPreconditionError(
        "only Smelt's own programs start this, with a socket as its standard input");
  }
  File socket(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "the parent's socket");
  ABSL_ASSIGN_OR_RETURN(const File nothing, File::Open("/dev/null", O_RDONLY));
  dup2(nothing.descriptor(), STDIN_FILENO);
  return socket;
}

bool WaitForHangUp(const File& socket, int milliseconds) {
  pollfd request = {.fd = socket.descriptor(), .events = POLLRDHUP};
  return TEMP_FAILURE_RETRY(poll(&request, 1, milliseconds)) > 0;
}

std::string ProgramFolder() {
  std::string path(PATH_MAX, '\0');
  path.resize(std::max<ssize_t>(0, readlink("/proc/self/exe", path.data(), path.size())));
  return path.substr(0, path.rfind('/'));
}

}  // namespace smelt
