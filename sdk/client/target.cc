#include "sdk/client/target.h"

#include <sys/auxv.h>

#include "absl/strings/str_cat.h"

namespace smelt {
namespace {

// With the features that integer kernels can use. A bundle needs only those that it does use.
std::string HostArchitecture() {
#if defined(__aarch64__)
  return absl::StrCat("aarch64", (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0 ? "+dotprod" : "",
                      (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0 ? "+i8mm" : "");
#else
  if (__builtin_cpu_supports("x86-64-v4"))
    return __builtin_cpu_supports("avx512vnni") ? "x86-64-v4+avx512vnni" : "x86-64-v4";
  if (!__builtin_cpu_supports("x86-64-v3")) return "x86-64-v2";
  return __builtin_cpu_supports("avxvnni") ? "x86-64-v3+avxvnni" : "x86-64-v3";
#endif
}

}  // namespace

std::string ResolveTarget(std::string_view target) {
  return target == "cpu" ? "cpu:" + HostArchitecture() : std::string(target);
}

}  // namespace smelt
