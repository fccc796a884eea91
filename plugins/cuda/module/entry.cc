// The SmeltModule of every CUDA bundle. No exception passes it.

#include <dlpack/dlpack.h>

#include <exception>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "plugins/cuda/module/runner.h"

namespace smelt::cuda {
namespace {

// There are as many runners as runs were ever under way at once.
class Loaded {
 public:
  // The first runner is made at once, so that a missing library is found when loading.
  Loaded(const Gpu& gpu, const SmeltModuleLoad& load) : program_(gpu, load) { PutBack(Take()); }

  const Program& program() const { return program_; }

  void Run(const SmeltRun& run) {
    std::unique_ptr<Runner> runner = Take();
    try {
      runner->Run(run);
    } catch (...) {
      PutBack(std::move(runner));
      throw;
    }
    PutBack(std::move(runner));
  }

 private:
  std::unique_ptr<Runner> Take() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) return std::make_unique<Runner>(program_);
    std::unique_ptr<Runner> runner = std::move(idle_.back());
    idle_.pop_back();
    return runner;
  }

  void PutBack(std::unique_ptr<Runner> runner) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(runner));
  }

  Program program_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Runner>> idle_;
};

struct State {
  Gpu gpu;
  std::unique_ptr<Loaded> loaded;
};

template <typename Body>
SmeltModuleError Guarded(const Body& body) {
  thread_local std::string message;
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

template <typename Body>
SmeltModuleError OnGpu(void* state, const Body& body) {
  return Guarded([&] {
    const Gpu::Current current(static_cast<State*>(state)->gpu);
    body(static_cast<State*>(state)->loaded);
  });
}

SmeltModuleError Load(const SmeltModuleLoad* load, void** result) {
  return Guarded([&] {
    auto state = std::make_unique<State>();
    const Gpu::Current current(state->gpu);
    state->loaded = std::make_unique<Loaded>(state->gpu, *load);
    *result = state.release();
  });
}

void Unload(void* state) {
  OnGpu(state, [](auto& loaded) { loaded.reset(); });
  delete static_cast<State*>(state);
}

// The arena is on the GPU, so this only checks the sizes.
SmeltModuleError Plan(const int64_t* input_dims, SmeltPlan* plan) {
  return OnGpu(plan->state, [&](auto& loaded) { loaded->program().PlanFor(input_dims); });
}

SmeltModuleError Run(const SmeltRun* run) {
  return OnGpu(run->state, [&](auto& loaded) { loaded->Run(*run); });
}

SmeltModuleError Allocate(void* state, int64_t bytes, void** memory) {
  return OnGpu(state,
               [&](auto& loaded) { *memory = loaded->program().pool().AllocateOutput(bytes); });
}

void Release(void* state, void* memory) {
  Guarded([&] { static_cast<State*>(state)->loaded->program().pool().ReleaseOutput(memory); });
}

SmeltModuleError Copy(void* state, void* to, int64_t to_stride, const void* from,
                      int64_t from_stride, int64_t bytes, int64_t count) {
  return OnGpu(state, [&](auto& loaded) {
    loaded->program().pool().CopyBlocks(static_cast<char*>(to), to_stride,
                                        static_cast<const char*>(from), from_stride, bytes, count);
  });
}

constexpr SmeltModule kModule{
    .struct_size = sizeof(SmeltModule),
    .abi_version = SMELT_MODULE_ABI_VERSION,
    .plan = Plan,
    .run = Run,
    .load = Load,
    .unload = Unload,
    .device_type = kDLCUDA,
    .allocate_on_device = Allocate,
    .release_on_device = Release,
    .copy_on_device = Copy,
};

}  // namespace
}  // namespace smelt::cuda

extern "C" [[gnu::visibility("default")]] const SmeltModule* smelt_module() {
  return &smelt::cuda::kModule;
}
