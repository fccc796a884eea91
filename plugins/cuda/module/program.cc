#include "plugins/cuda/module/program.h"

#include <fstream>
#include <iterator>
#include <nlohmann/json.hpp>

namespace smelt::cuda {
namespace {

std::string ReadFile(const std::string& folder, const std::string& name) {
  std::ifstream file(folder + "/" + name, std::ios::binary);
  if (!file) throw std::runtime_error(name + " cannot be read");
  return {std::istreambuf_iterator<char>(file), {}};
}

std::string Release(int version) {
  return "CUDA " + std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Description::Input, rank, element_bytes, is_extended)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Description, architecture, toolkit, precision, kernels, routines,
                                   inputs, output_element_bytes, faults)

Description Description::Read(const std::string& folder) {
  return nlohmann::json::parse(ReadFile(folder, "cuda.json"));
}

Program::Program(const Gpu& gpu, const SmeltModuleLoad& load)
    : description_(Description::Read(load.bundle_path)),
      multiprocessors_(gpu.Attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)),
      pool_(gpu) {
  LoadKernels(gpu, load.bundle_path);
  LoadHostProgram(load.bundle_path);
  const Driver& driver = Driver::Get();
  weights_ = AllocateOnGpu(load.weights_bytes);
  driver.cuMemcpyAsync(Address(weights_.get()), Address(load.weights), load.weights_bytes, nullptr);
  driver.cuStreamSynchronize(nullptr);
}

// A cubin suits its own family of GPUs. For a later family, the driver compiles the PTX.
void Program::LoadKernels(const Gpu& gpu, const std::string& folder) {
  const int family = gpu.Attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  const int architecture =
      10 * family + gpu.Attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  if (architecture < description_.architecture) {
    throw std::runtime_error("the GPU is too old for sm_" +
                             std::to_string(description_.architecture) +
                             "; compile with --target cuda:sm_" + std::to_string(architecture));
  }
  const bool needs_ptx = family != description_.architecture / 10;
  if (needs_ptx && gpu.driver_version() < description_.toolkit) {
    throw std::runtime_error("the NVIDIA driver is for " + Release(gpu.driver_version()) +
                             ", and cannot load the PTX of " + Release(description_.toolkit) +
                             "; compile with --target cuda:sm_" + std::to_string(10 * family));
  }
  const Driver& driver = Driver::Get();
  const std::string image = ReadFile(folder, needs_ptx ? "kernels.ptx" : "kernels.cubin");
  module_ = Make(driver.cuModuleLoadData, driver.cuModuleUnload, image.c_str());
  for (const std::string& name : description_.kernels) {
    driver.cuModuleGetFunction(&kernels_[name], module_.get(), name.c_str());
  }
}

void Program::LoadHostProgram(const std::string& folder) {
  void* library = dlopen((folder + "/program.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(dlerror());
  library_.reset(library, dlclose);
  const auto entry = reinterpret_cast<const SmeltModule* (*)()>(dlsym(library, SMELT_MODULE_ENTRY));
  if (entry == nullptr) throw std::runtime_error(dlerror());
  host_ = entry();
}

Program::Plan Program::PlanFor(const int64_t* input_dims) const {
  std::vector<int64_t> words(host_->plan_words);
  SmeltPlan plan{.struct_size = sizeof plan, .words = words.data()};
  if (const SmeltModuleError error = host_->plan(input_dims, &plan))
    throw std::runtime_error(error);
  return {std::move(words), plan.arena_bytes};
}

}  // namespace smelt::cuda
