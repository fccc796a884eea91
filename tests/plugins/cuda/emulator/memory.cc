#include <sys/mman.h>

#include <bit>
#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

#include "tests/plugins/cuda/emulator/emulator.h"

namespace emulator {
namespace {

constexpr size_t kPage = 4096;
constexpr size_t kAlignment = 256;

std::map<char*, size_t> mappings;  // Without their guard pages.

char* Pointer(CUdeviceptr address) { return std::bit_cast<char*>(address); }
size_t RoundUp(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

auto MappingOf(const void* pointer) {
  char* const byte = const_cast<char*>(static_cast<const char*>(pointer));
  auto mapping = mappings.upper_bound(byte);
  if (mapping == mappings.begin()) return mappings.end();
  --mapping;
  return byte < mapping->first + mapping->second ? mapping : mappings.end();
}

void Free(CUdeviceptr address) {
  const auto mapping = MappingOf(Pointer(address));
  Require(mapping != mappings.end(), "only the GPU's memory can be freed");
  munmap(mapping->first, mapping->second + kPage);
  mappings.erase(mapping);
  Count("handles", -1);
}

}  // namespace

bool IsOnGpu(const void* pointer) { return MappingOf(pointer) != mappings.end(); }

void SetMemoryAccessible(bool accessible) {
  for (const auto& [start, bytes] : mappings)
    mprotect(start, bytes, accessible ? PROT_READ | PROT_WRITE : PROT_NONE);
}

namespace {

CUresult Allocate(CUdeviceptr* address, size_t bytes) {
  constexpr size_t kFilled = 4 << 20;  // With NaN. More would only cost time on the workspace.
  RequireContext();
  Require(!IsCapturing(), "nothing can be allocated during a capture");
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (bytes > static_cast<size_t>(Setting("EMULATED_MEMORY", 1 << 30)))
    return CUDA_ERROR_OUT_OF_MEMORY;
  const size_t mapped = RoundUp(bytes, kPage);
  char* start = static_cast<char*>(
      mmap(nullptr, mapped + kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (mapped <= kFilled) std::memset(start, 0xff, mapped);
  mprotect(start, mapped + kPage, PROT_NONE);
  mappings[start] = mapped;
  *address = reinterpret_cast<CUdeviceptr>(start + mapped - RoundUp(bytes, kAlignment));
  Count("handles");
  return CUDA_SUCCESS;
}

}  // namespace

extern "C" {

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  Count("allocations outside a pool");
  return Allocate(address, bytes);
}

CUresult cuMemAllocHost(void** memory, size_t bytes) {
  RequireContext();
  *memory = std::memset(std::malloc(bytes), 0xff, bytes);
  Count("handles");
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* memory) {
  std::free(memory);
  Count("handles", -1);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  Require(properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
              properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE,
          "a pool is of pinned memory on a device");
  *pool = reinterpret_cast<CUmemoryPool>(&mappings);
  Count("handles");
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, void*) { return CUDA_SUCCESS; }

CUresult cuMemPoolDestroy(CUmemoryPool) {
  Count("handles", -1);
  return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool, CUstream) {
  return Allocate(address, bytes);
}

CUresult cuMemFree(CUdeviceptr address) {
  RequireContext();
  Require(!IsCapturing(), "nothing can be freed during a capture");
  Free(address);
  return CUDA_SUCCESS;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  Enqueue(stream, [address] { Free(address); });
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t bytes, CUstream stream) {
  Require(IsOnGpu(Pointer(address)), "only the GPU's memory can be set");
  Enqueue(stream, [=] { std::memset(Pointer(address), value, bytes); });
  return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  Require(IsOnGpu(Pointer(to)) || IsOnGpu(Pointer(from)), "one side of a copy must be the GPU");
  Require(!IsCapturing() || (IsOnGpu(Pointer(to)) && IsOnGpu(Pointer(from))),
          "a graph cannot keep the host's addresses");
  Count("copied bytes", static_cast<int64_t>(bytes));
  if (IsOnGpu(Pointer(from))) {
    Enqueue(stream, [=] { std::memcpy(Pointer(to), Pointer(from), bytes); });
  } else {
    Enqueue(stream, [to, staged = std::vector<char>(Pointer(from), Pointer(from) + bytes)] {
      std::memcpy(Pointer(to), staged.data(), staged.size());
    });
  }
  return CUDA_SUCCESS;
}

}  // extern "C"
}  // namespace emulator
