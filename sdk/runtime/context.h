// Runs a bundle's module, and keeps what one run leaves for the next: plans, memory and threads.
#ifndef SMELT_SDK_RUNTIME_CONTEXT_H_
#define SMELT_SDK_RUNTIME_CONTEXT_H_

#include <sys/types.h>

#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "sdk/runtime/bundle.h"
#include "sdk/runtime/draws.h"
#include "sdk/runtime/inputs.h"
#include "sdk/runtime/memory.h"
#include "sdk/runtime/output.h"
#include "sdk/runtime/profiler.h"
#include "sdk/runtime/tensor.h"
#include "sdk/runtime/thread_pool.h"

namespace smelt::runtime {

// What a sequence adds to a run.
struct Keeper {
  // The memory for an output that extends an input, as SmeltRun.extend_input has it, if the
  // sequence keeps the two as a pair; or else null. `copy` is CopyRows on the run's threads.
  using Copier = std::function<void(const Tensor& from, const Tensor& to)>;
  std::function<const Tensor*(size_t input, size_t output, int64_t axis,
                              std::span<const int64_t> shape, const Copier& copy)>
      extend;
  std::vector<int64_t> rows_to_read;
};

class Context {
 public:
  // The context of a part borrows the threads of the `whole`.
  Context(std::shared_ptr<const Bundle> bundle, int threads, bool borrows_threads = false,
          Context* whole = nullptr);
  ~Context();

  const Bundle& bundle() const { return *bundle_; }
  // Where a sequence keeps its caches, as for Tensor::device.
  std::shared_ptr<const Bundle> cache_device() const {
    return bundle_->module().copy_on_device != nullptr ? bundle_ : nullptr;
  }
  int threads() const { return threads_; }
  const Profiler& profiler() const { return profiler_; }

  // Both spans are as long as the manifest says. `outputs` is written only on success.
  void Run(Tensors inputs, std::span<DLManagedTensorVersioned*> outputs,
           const SmeltRtRunOptions& options, const Keeper* keeper = nullptr);

 private:
  struct Plan {
    std::vector<int64_t> dims;
    std::vector<int64_t> words;
    int64_t arena_bytes;
    int64_t scratch_bytes;
  };

  void RunOnPool(Tensors inputs, std::span<DLManagedTensorVersioned*> outputs,
                 const SmeltRtRunOptions& options);
  const Plan& PlanForInputs();
  void Reserve(Buffer& buffer, size_t bytes) const;
  void ReserveScratch(int64_t bytes);
  void AbandonPoolIfForked();
  SmeltRun Describe(const Plan& plan, const SmeltRtRunOptions& options);
  void CallModule(const SmeltRun& run);
  void EndRun();
  ThreadPool& pool() const { return whole_ != nullptr ? whole_->pool() : *pool_; }
  // A sequence's cache may be on a device, but what its caller sees is not.
  DLDeviceType output_place() const { return keeper_ != nullptr ? kDLCPU : inputs_.place(); }
  Buffer TakeBuffer(size_t bytes, size_t alignment);
  std::shared_ptr<void> OutputMemory(int64_t index, std::span<const int64_t> shape);

  // For the module, which is C: a failure is kept in `failure_` and returned as null.
  template <typename Body>
  void* OrNull(const Body& body) noexcept;
  void* AllocateOutput(int64_t index, std::span<const int64_t> shape) noexcept;
  void* ExtendInput(int64_t input, int64_t axis, int64_t index, std::span<const int64_t> shape,
                    int64_t& capacity) noexcept;
  void* Allocate(int64_t bytes) noexcept;
  void Release(void* memory) noexcept;
  void* GrowScratch(int64_t bytes) noexcept;
  SmeltModuleError RunPart(int64_t index, const void* const* inputs, const int64_t* input_dims,
                           void* const* outputs, const int64_t* output_bytes) noexcept;

  std::shared_ptr<const Bundle> bundle_;
  int threads_;
  bool borrows_threads_;
  Context* whole_;
  std::vector<std::unique_ptr<Context>> parts_;
  std::unique_ptr<ThreadPool> pool_;
  pid_t pool_process_ = 0;
  std::list<Plan> plans_;  // the most recently used first
  Buffer arena_;
  std::vector<Buffer> scratch_;
  std::vector<void*> scratch_data_;
  std::shared_ptr<BufferCache> cache_;
  Profiler profiler_;
  Draws draws_;
  std::vector<int64_t> all_rows_;

  // Of the current run.
  Inputs inputs_;
  const SmeltRtRunOptions* options_ = nullptr;
  const Keeper* keeper_ = nullptr;
  std::vector<std::unique_ptr<Output>> outputs_;
  std::vector<Buffer> allocations_;
  std::exception_ptr failure_;
};

}  // namespace smelt::runtime

#endif  // SMELT_SDK_RUNTIME_CONTEXT_H_
