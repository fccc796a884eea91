// Stand-ins for NVIDIA's driver and libraries, which are strict where a real GPU would be lenient
// or random: work waits until something synchronizes, the host cannot touch the GPU's memory, a
// guard page follows each allocation, and a broken rule aborts.
//
// The environment describes the GPU: EMULATED_ARCHITECTURE (0 for none), EMULATED_MEMORY in bytes,
// EMULATED_DRIVER as CUDA_VERSION counts, EMULATED_SPOILED_CAPTURES (1 fails every capture), and
// EMULATED_KERNELS, a bundle's kernels.cu as compiled for the host with builtins.h.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <functional>
#include <string>

namespace emulator {

void Require(bool holds, const char* rule);
void RequireContext();
int64_t Setting(const char* name, int64_t fallback);

// For the tests, through emulator_count().
void Count(const std::string& name, int64_t change = 1);

void Enqueue(CUstream stream, std::function<void()> work);
bool IsCapturing();

bool IsOnGpu(const void* pointer);
void SetMemoryAccessible(bool accessible);

// Runs `thread` as each of the 32 threads of a block from `first` on.
void RunWarp(unsigned first, const std::function<void()>& thread);

// An element in f32 or f16.
inline float Read(const void* array, int64_t index, bool is_half) {
  return is_half ? static_cast<float>(static_cast<const _Float16*>(array)[index])
                 : static_cast<const float*>(array)[index];
}
inline void Write(void* array, int64_t index, bool is_half, float value) {
  if (is_half) {
    static_cast<_Float16*>(array)[index] = static_cast<_Float16>(value);
  } else {
    static_cast<float*>(array)[index] = value;
  }
}

}  // namespace emulator
