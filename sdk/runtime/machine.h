// What this machine can run, and how much of it this process may use.
#ifndef SMELT_SDK_RUNTIME_MACHINE_H_
#define SMELT_SDK_RUNTIME_MACHINE_H_

#include <optional>
#include <string>
#include <vector>

namespace smelt::runtime {

// Throws unless the processor has the target's architecture and `features`, by LLVM's names.
void CheckProcessor(const std::string& target, const std::vector<std::string>& features);

// The processors' worth of time that the process's control groups allow, if they limit it.
// `root` is the file system's.
std::optional<double> CpuQuota(const std::string& root = "");

// The physical cores in the affinity mask, or the quota if that is less.
int DefaultThreadCount();

}  // namespace smelt::runtime

#endif  // SMELT_SDK_RUNTIME_MACHINE_H_
