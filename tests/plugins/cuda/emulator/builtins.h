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

inline unsigned PackF16(float first, float second) { return ToHalf(first) | ToHalf(second) << 16; }

inline unsigned PackBF16(float first, float second) {
  const auto rounded = [](float x) {
    const auto bits = __builtin_bit_cast(unsigned, x);
    return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  };
  return rounded(first) | rounded(second) << 16;
}

inline unsigned PackTF32(float x) {
  return x != x ? 0x7fffe000 : (__builtin_bit_cast(unsigned, x) + 0x1000) & ~0x1fffU;
}

// PTX's mma.sync.aligned.m16n8kK.row.col, with the fragments as its manual lays them out. A
// register has `kPacked` neighbours along the depth, which `decode` takes by their number.
template <int kPacked, typename Result, typename Decode>
Result EmulatedMultiply(const unsigned (&registers)[6], Result sums, Decode decode) {
  constexpr int kDepth = 8 * kPacked;
  unsigned all[6][32];
  for (int i = 0; i < 6; i += 2) {
    const unsigned long long* given =
        emulator_exchange(registers[i] + registers[i + 1] * (1ULL << 32));
    for (int thread = 0; thread < 32; ++thread) {
      all[i][thread] = given[thread];
      all[i + 1][thread] = given[thread] >> 32;
    }
  }
  const int lane = threadIdx.x % 32;
  for (int i = 0; i < 4; ++i) {
    const int row = lane / 4 + 8 * (i / 2), column = lane % 4 * 2 + i % 2;
    for (int k = 0; k < kDepth; ++k) {
      const int later = k / (kDepth / 2), member = k % (kDepth / 2) / kPacked;
      sums.at[i] += decode(all[2 * later + row / 8][row % 8 * 4 + member], k % kPacked) *
                    decode(all[4 + later][column * 4 + member], k % kPacked);
    }
  }
  return sums;
}

template <typename T, int N>
struct Lanes;

#define EMULATED_TENSOR_CORE(name, packed, decoded)                                         \
  template <typename Result = Lanes<float, 4>>                                              \
  Result name(unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1, \
              float c0, float c1, float c2, float c3) {                                     \
    return EmulatedMultiply<packed>({a0, a1, a2, a3, b0, b1}, Result{{c0, c1, c2, c3}},     \
                                    [](unsigned bits, int number) { return decoded; });     \
  }
EMULATED_TENSOR_CORE(MultiplyF16, 2, FromHalf(bits >> 16 * number))
EMULATED_TENSOR_CORE(MultiplyBF16, 2, __builtin_bit_cast(float, bits >> 16 * number << 16))
EMULATED_TENSOR_CORE(MultiplyTF32, 1, __builtin_bit_cast(float, bits))

#define EMULATE(name)                                                                      \
  extern "C" const EmulatedKernel name##_emulated = {                                      \
      sizeof(name##_closure), [](const void* closure, i64 tasks, ptr scratch, i64 bytes) { \
        name(*static_cast<const name##_closure*>(closure), tasks, scratch, bytes);         \
      }};
