// The GPU, its context, and the emulator's bookkeeping.

#include <cstdio>
#include <cstdlib>
#include <map>

#include "tests/plugins/cuda/emulator/emulator.h"

namespace emulator {
namespace {

thread_local int contexts_pushed = 0;
std::map<std::string, int64_t> counts;

int Architecture() { return Setting("EMULATED_ARCHITECTURE", 80); }

}  // namespace

void Require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "emulator: %s\n", rule);
  std::abort();
}

void RequireContext() { Require(contexts_pushed > 0, "a call needs a current context"); }

int64_t Setting(const char* name, int64_t fallback) {
  const char* text = std::getenv(name);
  return text == nullptr ? fallback : std::stoll(text);
}

void Count(const std::string& name, int64_t change) { counts[name] += change; }

extern "C" {

int64_t emulator_count(const char* name) { return counts[name]; }

CUresult cuGetErrorString(CUresult, const char** text) {
  *text = "an emulated error";
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) { return Architecture() == 0 ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS; }

CUresult cuDriverGetVersion(int* version) {
  *version = Setting("EMULATED_DRIVER", CUDA_VERSION);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  *value = std::map<int, int>{{CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, Architecture() / 10},
                              {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, Architecture() % 10},
                              {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 2}}
               .at(attribute);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  *context = reinterpret_cast<CUcontext>(&counts);
  Count("handles");
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) {
  Count("handles", -1);
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext) {
  ++contexts_pushed;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext*) {
  RequireContext();
  --contexts_pushed;
  return CUDA_SUCCESS;
}

}  // extern "C"
}  // namespace emulator
