// What all runs of a CUDA bundle share: its host program, and its kernels and weights on the GPU.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "plugins/cuda/module/driver.h"
#include "plugins/cuda/module/owned.h"
#include "plugins/cuda/module/pool.h"
#include "smelt/module.h"

namespace smelt::cuda {

// The bundle's cuda.json.
struct Description {
  struct Input {
    int64_t rank;
    int64_t element_bytes;
    bool is_extended;  // No kernel reads it: see SmeltRun.extend_input.
  };

  static Description Read(const std::string& folder);

  int architecture;  // 90 for sm_90
  int toolkit;       // That wrote the kernels, as CUDA_VERSION counts.
  std::string precision;
  std::vector<std::string> kernels;
  std::vector<std::string> routines;
  std::vector<Input> inputs;
  std::vector<int64_t> output_element_bytes;
  std::vector<std::map<int64_t, std::string>> faults;  // For each slot, the message of each value.
};

// Its GPU must be current while it is made and destroyed.
class Program {
 public:
  Program(const Gpu& gpu, const SmeltModuleLoad& load);

  struct Plan {
    std::vector<int64_t> words;
    int64_t arena_bytes;
  };
  // Throws if the model cannot run at these sizes.
  Plan PlanFor(const int64_t* input_dims) const;
  SmeltModuleError Run(const SmeltRun& run) const { return host_->run(&run); }

  const Description& description() const { return description_; }
  const void* weights() const { return weights_.get(); }
  Pool& pool() const { return pool_; }
  CUfunction kernel(std::string_view name) const { return kernels_.at(name); }
  int64_t multiprocessors() const { return multiprocessors_; }

 private:
  void LoadKernels(const Gpu& gpu, const std::string& folder);
  void LoadHostProgram(const std::string& folder);

  Description description_;
  int64_t multiprocessors_;
  mutable Pool pool_;
  Owned<CUmodule> module_;
  std::map<std::string_view, CUfunction> kernels_;
  std::shared_ptr<void> library_;
  const SmeltModule* host_ = nullptr;
  GpuMemory weights_;
};

}  // namespace smelt::cuda
