#include "sdk/runtime/machine.h"

#include <sched.h>
#include <sys/auxv.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <string_view>
#include <utility>

#include "sdk/runtime/failure.h"

namespace smelt::runtime {
namespace {

struct Feature {
  std::string_view name;
  bool present;
};

#if defined(__x86_64__)

constexpr std::string_view kArchitecture = "x86-64";

// The builtin also checks that the kernel saves the registers, and takes only literals.
#define SMELT_FEATURE(name) Feature{name, __builtin_cpu_supports(name) != 0}

std::vector<Feature> Features() {
  return {
      SMELT_FEATURE("sse"),        SMELT_FEATURE("sse2"),       SMELT_FEATURE("sse3"),
      SMELT_FEATURE("ssse3"),      SMELT_FEATURE("sse4.1"),     SMELT_FEATURE("sse4.2"),
      SMELT_FEATURE("popcnt"),     SMELT_FEATURE("avx"),        SMELT_FEATURE("avx2"),
      SMELT_FEATURE("fma"),        SMELT_FEATURE("f16c"),       SMELT_FEATURE("bmi"),
      SMELT_FEATURE("bmi2"),       SMELT_FEATURE("lzcnt"),      SMELT_FEATURE("movbe"),
      SMELT_FEATURE("avxvnni"),    SMELT_FEATURE("avx512f"),    SMELT_FEATURE("avx512bw"),
      SMELT_FEATURE("avx512cd"),   SMELT_FEATURE("avx512dq"),   SMELT_FEATURE("avx512vl"),
      SMELT_FEATURE("avx512bf16"), SMELT_FEATURE("avx512fp16"), SMELT_FEATURE("avx512vnni"),
  };
}

#elif defined(__aarch64__)

constexpr std::string_view kArchitecture = "aarch64";

std::vector<Feature> Features() {
  const auto has = [](unsigned long word, int bit) { return (getauxval(word) >> bit & 1) != 0; };
  return {
      {"fp-armv8", has(AT_HWCAP, 0)}, {"neon", has(AT_HWCAP, 1)}, {"fullfp16", has(AT_HWCAP, 10)},
      {"dotprod", has(AT_HWCAP, 20)}, {"sve", has(AT_HWCAP, 22)}, {"i8mm", has(AT_HWCAP2, 13)},
      {"bf16", has(AT_HWCAP2, 14)},
  };
}

#endif

// Version 2 has "QUOTA PERIOD" in one file, and version 1 a file for each. With no limit the
// quota is "max" or -1.
std::optional<double> QuotaOfGroup(const std::string& folder) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return quota / period;
}

// A core's second hardware thread shares its vector units, and so adds only contention.
int AllowedCores() {
  cpu_set_t allowed[8];  // for the kernel's most, 8192 processors
  if (sched_getaffinity(0, sizeof allowed, allowed) != 0) return 1;
  std::set<int> cores;
  for (int cpu = 0; cpu < 8 * static_cast<int>(sizeof allowed); ++cpu) {
    if (!CPU_ISSET_S(cpu, sizeof allowed, allowed)) continue;
    std::ifstream siblings("/sys/devices/system/cpu/cpu" + std::to_string(cpu) +
                           "/topology/thread_siblings_list");
    int first = 0;
    cores.insert(siblings >> first ? first : cpu);
  }
  return static_cast<int>(cores.size());
}

}  // namespace

void CheckProcessor(const std::string& target, const std::vector<std::string>& features) {
  const auto refuse = [&](const std::string& reason) {
    throw Failure(SMELT_RT_WRONG_MACHINE, "it is compiled for " + target + ", and " + reason +
                                              "; compile the model here, or with another --target");
  };
  if (target.starts_with("cpu:") && !target.substr(4).starts_with(kArchitecture)) {
    refuse("this processor is " + std::string(kArchitecture));
  }
  const std::vector<Feature> known = Features();
  std::string missing;
  for (const std::string& name : features) {
    const auto provides = [&](const Feature& f) { return f.present && f.name == name; };
    if (std::none_of(known.begin(), known.end(), provides)) {
      missing += (missing.empty() ? "" : ", ") + name;
    }
  }
  if (!missing.empty()) refuse("this processor lacks " + missing);
}

std::optional<double> CpuQuota(const std::string& root) {
  std::optional<double> least;
  // Each line is "ID:CONTROLLERS:PATH"; version 2 lists no controllers.
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string id, controllers, path;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    const bool unified = controllers.empty();
    if (!unified && (',' + controllers + ',').find(",cpu,") == std::string::npos) continue;
    const std::string mount = root + (unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // An ancestor's limit applies too, and a container sees its own group at the mount point.
    for (size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      const std::optional<double> quota = QuotaOfGroup(mount + path);
      if (quota && (!least || *quota < *least)) least = quota;
    }
  }
  return least;
}

int DefaultThreadCount() {
  const int cores = AllowedCores();
  // Rounded down: workers spin during a run, and a group that passes its quota is stopped whole.
  return static_cast<int>(std::clamp<double>(CpuQuota().value_or(cores), 1, cores));
}

}  // namespace smelt::runtime
