// Compiles CUDA C++, with no GPU and no driver.
#pragma once

#include <cstdint>
#include <string>

namespace smelt::cuda {

struct Binary {
  std::string cubin;
  std::string ptx;
  int64_t spilled_bytes = 0;  // Of registers, over all kernels.
};

// Throws if NVRTC is missing or fails. `architecture` is 90 for sm_90.
Binary CompileSource(const std::string& source, int architecture);

std::string NvrtcVersion();

}  // namespace smelt::cuda
