// smelt-worker: loads the plugins, then runs the daemon's jobs, one at a time.

#include <malloc.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <new>
#include <thread>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sdk/support/process.h"
#include "sdk/support/sha256.h"
#include "server/pipeline/job/failure.h"
#include "server/pipeline/job/job.h"
#include "server/pipeline/job/measurement.h"
#include "server/worker/channel.h"
#include "server/worker/last_words.h"
#include "worker.pb.h"

namespace smelt::server {
namespace {

// RLIMIT_DATA counts the heap and other private writable memory, and not mapped weights.
void LimitMemory(int64_t bytes) {
  std::set_new_handler([] { _exit(kOutOfMemoryStatus); });
  const rlimit limit = {static_cast<rlim_t>(bytes), static_cast<rlim_t>(bytes)};
  if (bytes > 0) setrlimit(RLIMIT_DATA, &limit);
  // If memory runs out all the same, the kernel should pick a worker and not the daemon.
  WriteFile("/proc/self/oom_score_adj", "1000").IgnoreError();
}

absl::StatusOr<std::string> Fingerprint(const v1::Catalog& catalog) {
  ABSL_ASSIGN_OR_RETURN(std::string parts, Sha256OfFile("/proc/self/exe"));
  for (const v1::PluginInfo& plugin : catalog.plugins()) {
    ABSL_ASSIGN_OR_RETURN(const std::string digest, Sha256OfFile(plugin.path()));
    absl::StrAppend(&parts, digest, Sha256Of(plugin.fingerprint()));
  }
  return Sha256Of(parts);
}

absl::StatusOr<std::unique_ptr<JobRunner>> Load(const worker::Setup& setup, worker::Ready& ready) {
  ABSL_ASSIGN_OR_RETURN(
      auto runner, JobRunner::Create({setup.plugin_dirs().begin(), setup.plugin_dirs().end()}));
  *ready.mutable_catalog() = runner->catalog();
  for (const std::string& name : runner->BackendsWithTools()) ready.add_backends_with_tools(name);
  ABSL_ASSIGN_OR_RETURN(*ready.mutable_fingerprint(), Fingerprint(runner->catalog()));
  return runner;
}

worker::Event Measure(const worker::Job& request) {
  worker::Event answer;
  absl::StatusOr<v1::Measurement> measured = MeasureBundle(request.output_dir(), request.measure());
  if (measured.ok()) {
    *answer.mutable_done()->mutable_measurement() = *std::move(measured);
  } else {
    *answer.mutable_done()->mutable_failure() =
        ToFailure(Blame(v1::Failure::INVALID_OPTIONS, measured.status(), "cannot measure it: "));
  }
  return answer;
}

worker::Event Run(const JobRunner& runner, const worker::Setup& setup, const worker::Job& request,
                  const Channel& channel) {
  worker::Event answer;
  worker::Done& done = *answer.mutable_done();
  done.set_tools(runner.LoadTools(request.target()) +
                 runner.LoadTools(request.options().fallback()));
  if (request.only_tools()) return answer;

  JobResult result = runner.Run({
      .model_path = request.model_path(),
      .model_is_text = request.model_is_text(),
      .model_sha256 = request.model_sha256(),
      .external_data = {request.external_data().begin(), request.external_data().end()},
      .target = request.target(),
      .options = request.options(),
      .limits = {.max_nodes = setup.max_nodes(),
                 .max_nesting = setup.max_nesting(),
                 .max_folded_bytes = setup.max_folded_bytes()},
      .only_inspects = request.only_inspects(),
      .crashed_run = request.crashed_run(),
      .output_dir = request.output_dir(),
      .output_name = request.output_name(),
      .on_progress =
          [&channel](const v1::Progress& progress) {
            worker::Event event;
            *event.mutable_progress() = progress;
            channel.Send(event);
          },
  });
  *done.mutable_report() = std::move(result.report);
  if (result.failure) *done.mutable_failure() = *std::move(result.failure);
  done.mutable_files()->Assign(result.files.begin(), result.files.end());
  done.mutable_debug_files()->Assign(result.debug_files.begin(), result.debug_files.end());
  return answer;
}

[[noreturn]] void Serve(const File& socket) {
  // Ends the worker even inside a plugin that never returns.
  std::thread([&socket] {
    WaitForHangUp(socket, -1);
    _exit(0);
  }).detach();
  prctl(PR_SET_PDEATHSIG, SIGCONT);  // or one that a measurement has stopped would never see that

  Channel channel(socket);
  worker::Setup setup;
  if (channel.Receive(setup) != Channel::Received::kMessage) _exit(1);
  LimitMemory(setup.memory_bytes());
  worker::Ready ready;
  const absl::StatusOr<std::unique_ptr<JobRunner>> runner = Load(setup, ready);
  ready.set_error(runner.status().message());
  channel.Send(ready);

  SpeakLastWords([&channel](const std::vector<std::string>& backtrace) {
    const Whereabouts place = CurrentWhereabouts();
    worker::Event event;
    event.mutable_crash()->set_pass_run(place.pass_run);
    event.mutable_crash()->set_node(place.node);
    event.mutable_crash()->mutable_backtrace()->Assign(backtrace.begin(), backtrace.end());
    channel.Send(event);
  });
  worker::Job job;
  while (runner.ok() && channel.Receive(job) == Channel::Received::kMessage) {
    if (!channel.Send(job.has_measure() ? Measure(job) : Run(**runner, setup, job, channel)))
      _exit(1);
    malloc_trim(0);  // an idle worker should not hold its largest job's memory
  }
  _exit(0);
}

}  // namespace
}  // namespace smelt::server

int main() {
  // What plugins print joins standard error, and no exit of a worker flushes a buffer.
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  const absl::StatusOr<smelt::File> socket = smelt::TakeParentSocket();
  if (socket.ok()) smelt::server::Serve(*socket);
  std::fprintf(stderr, "smelt-worker: %s\n", std::string(socket.status().message()).c_str());
  return 2;
}
