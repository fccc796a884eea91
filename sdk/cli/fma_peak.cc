#include "sdk/cli/fma_peak.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

namespace smelt::cli {
namespace {

// Enough independent sums to hide the latency, and few enough for 16 registers.
constexpr int kChains = 12;
constexpr int64_t kRounds = 2'000'000;
constexpr int kTrials = 12;

using Floats4 = float __attribute__((vector_size(16)));
using Floats8 = float __attribute__((vector_size(32)));
using Floats16 = float __attribute__((vector_size(64)));

// Returns the FLOPs that it did. Inlined, it takes the instruction set of its caller.
template <typename Floats>
[[gnu::always_inline]] inline double MultiplyAndAdd() {
  volatile float opaque = 0.5F;
  const Floats factor = Floats{} + opaque;
  Floats sums[kChains];
#pragma GCC unroll 12
  for (Floats& sum : sums) sum = Floats{} + opaque;
  for (int64_t round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
    for (Floats& sum : sums) sum = sum * factor + factor;
  }
#pragma GCC unroll 12
  for (const Floats& sum : sums) {
    [[maybe_unused]] const volatile Floats used = sum;
  }
  return 2.0 * kRounds * kChains * sizeof(Floats) / sizeof(float);
}

using Workload = double (*)();

double Baseline() { return MultiplyAndAdd<Floats4>(); }

#if defined(__x86_64__)
[[gnu::target("avx2,fma")]] double Avx2() { return MultiplyAndAdd<Floats8>(); }
[[gnu::target("avx512f")]] double Avx512() { return MultiplyAndAdd<Floats16>(); }
#endif

Workload WorkloadFor([[maybe_unused]] std::string_view target) {
#if defined(__x86_64__)
  if (target.starts_with("cpu:x86-64-v4") && __builtin_cpu_supports("avx512f")) return Avx512;
  if (target.starts_with("cpu:x86-64-v3") && __builtin_cpu_supports("fma")) return Avx2;
#endif
  return Baseline;
}

}  // namespace

double MeasureFmaPeak(std::string_view target, int64_t threads) {
  const Workload workload = WorkloadFor(target);
  // The median trial of each thread: all were running then, and nothing else got in the way.
  std::vector<double> rates(threads);
  {
    std::vector<std::jthread> running;
    running.reserve(threads);
    for (double& rate : rates) {
      running.emplace_back([workload, &rate] {
        double trials[kTrials];
        for (double& trial : trials) {
          const auto start = std::chrono::steady_clock::now();
          const double flops = workload();
          const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
          trial = flops / time.count();
        }
        std::sort(std::begin(trials), std::end(trials));
        rate = trials[kTrials / 2];
      });
    }
  }
  double total = 0;
  for (const double rate : rates) total += rate;
  return total;
}

}  // namespace smelt::cli
