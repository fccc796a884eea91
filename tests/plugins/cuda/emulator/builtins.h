// Goes ahead of a bundle's kernels.cu, to compile it for the host.
#pragma once

#include <math.h>
#include <string.h>

#include "thread.h"

#define __device__
#define __global__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(threads, blocks)

inline float FromHalf(unsigned short x) { return __builtin_bit_cast(_Float16, x); }
inline unsigned short ToHalf(float x) {
  return __builtin_bit_cast(unsigned short, static_cast<_Float16>(x));
}

inline void __syncwarp() { emulator_exchange(0); }

template <typename T>
T __shfl_sync(unsigned, T value, int source) {
  unsigned long long bits = 0;
  memcpy(&bits, &value, sizeof value);
  memcpy(&value, emulator_exchange(bits) + source, sizeof value);
  return value;
}

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  return __shfl_sync(mask, value, threadIdx.x % 32 ^ distance);
}

inline bool __any_sync(unsigned, bool holds) {
  const unsigned long long* all = emulator_exchange(holds);
  for (int thread = 0; thread < 32; ++thread) holds |= all[thread] != 0;
  return holds;
}

#define EMULATE(name)                                                                      \
  extern "C" const EmulatedKernel name##_emulated = {                                      \
      sizeof(name##_closure), [](const void* closure, i64 tasks, ptr scratch, i64 bytes) { \
        name(*static_cast<const name##_closure*>(closure), tasks, scratch, bytes);         \
      }};
