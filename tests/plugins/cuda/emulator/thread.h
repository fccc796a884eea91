// What a kernel that was compiled for the host shares with the emulator.
#pragma once

extern "C" {

struct EmulatedIndex {
  unsigned x;
};
extern EmulatedIndex threadIdx, blockIdx, blockDim, gridDim;

// Waits for the warp's other threads, and returns the values that all 32 gave.
const unsigned long long* emulator_exchange(unsigned long long value);

// A kernel NAME is exported as NAME_emulated.
struct EmulatedKernel {
  unsigned long closure_bytes;
  void (*run)(const void* closure, long long tasks, char* scratch, long long scratch_bytes);
};
}
