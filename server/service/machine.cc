#include "server/service/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "sdk/support/file.h"

namespace smelt::server {
namespace {

constexpr int64_t kDaemonBytes = 256 << 20;
// With less, ordinary models fail, so fewer workers serve better.
constexpr int64_t kUsefulWorkerBytes = kGiB;

// The leading positive numbers in a file: none for "max" or -1, which both mean no limit.
std::vector<int64_t> NumbersIn(const std::string& path) {
  std::vector<int64_t> numbers;
  for (const std::string_view word : absl::StrSplit(ReadFile(path).value_or(""), ' ')) {
    int64_t number = 0;
    if (!absl::SimpleAtoi(word, &number) || number <= 0) break;
    numbers.push_back(number);
  }
  return numbers;
}

}  // namespace

Machine WithinCgroup(Machine machine, const std::string& mount, std::string name) {
  for (;; name.resize(name.rfind('/'))) {
    // The second is the first version's file.
    for (const std::string& path :
         {absl::StrCat(mount, name, "/memory.max"),
          absl::StrCat(mount, "/memory", name, "/memory.limit_in_bytes")}) {
      for (const int64_t bytes : NumbersIn(path)) {
        machine.memory_bytes = std::min(machine.memory_bytes, bytes);
      }
    }
    const std::vector<int64_t> share = NumbersIn(absl::StrCat(mount, name, "/cpu.max"));
    if (share.size() == 2) machine.cores = std::min(machine.cores, (share[0] - 1) / share[1] + 1);
    if (name.find('/') == std::string::npos) return machine;
  }
}

Machine ThisMachine() {
  Machine machine = {.memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)};
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) machine.cores = CPU_COUNT(&allowed);
  for (const std::string_view line :
       absl::StrSplit(ReadFile("/proc/self/cgroup").value_or(""), '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() == 3 && (fields[1].empty() || fields[1] == "memory")) {
      machine = WithinCgroup(machine, "/sys/fs/cgroup", fields[2]);
    }
  }
  return machine;
}

absl::Status FitToMachine(const Machine& machine, Config& config) {
  if (config.workers == 0) return UsageError("--workers must be 1 or more");
  const int64_t budget = machine.memory_bytes - std::min(kDaemonBytes, machine.memory_bytes / 4);
  if (config.worker_memory > budget) {
    return absl::FailedPreconditionError(absl::StrCat("--worker-memory is ", config.worker_memory,
                                                      " bytes, but only ", budget,
                                                      " are there for workers"));
  }
  if (config.workers == kAutomatic) {
    const int64_t each = config.worker_memory > 0 ? config.worker_memory : kUsefulWorkerBytes;
    config.workers = std::clamp<int64_t>(budget / each, 1, machine.cores);
  }
  if (config.worker_memory == kAutomatic) config.worker_memory = budget / config.workers;
  if (config.worker_memory > 0) {
    config.workers = std::min(config.workers, budget / config.worker_memory);
  }
  return absl::OkStatus();
}

}  // namespace smelt::server
