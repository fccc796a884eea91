#include "sdk/runtime/context.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <tuple>
#include <utility>

#include "sdk/runtime/element_type.h"
#include "sdk/runtime/failure.h"

namespace smelt::runtime {
namespace {

constexpr size_t kCachedPlans = 64;
constexpr int64_t kLeastScratchBytes = 1024;

// For tensors whose sizes depend on data. Outputs get two each besides, since a caller often holds
// one result while it computes the next.
constexpr size_t kSpareBuffers = 64;

Context& ContextOf(const SmeltRun* run) { return *static_cast<Context*>(run->runtime); }

bool Continues(std::span<const int64_t> shape, std::span<const int64_t> past, size_t axis) {
  for (size_t i = 0; i < std::min(shape.size(), past.size()); ++i) {
    if (i == axis ? shape[i] < past[i] : shape[i] != past[i]) return false;
  }
  return shape.size() == past.size();
}

}  // namespace

Context::Context(std::shared_ptr<const Bundle> bundle, int threads, bool borrows_threads,
                 Context* whole)
    : bundle_(std::move(bundle)),
      threads_(threads),
      borrows_threads_(borrows_threads),
      whole_(whole),
      pool_(whole == nullptr ? std::make_unique<ThreadPool>(threads, borrows_threads) : nullptr),
      pool_process_(getpid()),
      scratch_(threads),
      scratch_data_(threads),
      all_rows_(bundle_->manifest().outputs.size(), INT64_MAX),
      inputs_(bundle_->manifest().inputs, bundle_->device_type(), bundle_->guarded()),
      outputs_(bundle_->manifest().outputs.size()) {
  const size_t capacity = bundle_->guarded() ? 0 : 2 * outputs_.size() + kSpareBuffers;
  cache_ = std::make_shared<BufferCache>(capacity);
  for (const auto& part : bundle_->parts())
    parts_.push_back(std::make_unique<Context>(part, threads, /*borrows_threads=*/false, this));
}

Context::~Context() { AbandonPoolIfForked(); }

// A forked child has none of the pool's threads, so it can neither use nor join them.
void Context::AbandonPoolIfForked() {
  if (threads_ == 1 || borrows_threads_ || pool_process_ == getpid()) return;
  std::ignore = pool_.release();
  pool_process_ = getpid();
}

void Context::Run(Tensors inputs, std::span<DLManagedTensorVersioned*> outputs,
                  const SmeltRtRunOptions& options, const Keeper* keeper) {
  options_ = &options;
  keeper_ = keeper;
  AbandonPoolIfForked();
  if (pool_ == nullptr && whole_ == nullptr) pool_ = std::make_unique<ThreadPool>(threads_);
  if (!borrows_threads_) return RunOnPool(inputs, outputs, options);
  pool_->Borrow(options, [&] { RunOnPool(inputs, outputs, options); });
}

void Context::RunOnPool(Tensors inputs, std::span<DLManagedTensorVersioned*> outputs,
                        const SmeltRtRunOptions& options) {
  profiler_.Reset(options.profile != 0 ? bundle_->manifest().steps.size() : 0);
  const auto end_run = [](Context* context) { context->EndRun(); };
  const std::unique_ptr<Context, decltype(end_run)> on_exit(this);
  draws_.BeginRun(options.seed);
  inputs_.Bind(inputs);
  const Plan& plan = PlanForInputs();
  Reserve(arena_, plan.arena_bytes);
  ReserveScratch(plan.scratch_bytes);
  CallModule(Describe(plan, options));
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = Output::Release(std::move(outputs_[i]));
}

void Context::EndRun() {
  if (whole_ == nullptr) pool_->Rest();
  inputs_.Unbind();
  for (std::unique_ptr<Output>& output : outputs_) output.reset();
  for (Buffer& buffer : allocations_) cache_->Return(std::move(buffer));
  allocations_.clear();
  failure_ = nullptr;
}

const Context::Plan& Context::PlanForInputs() {
  const auto cached = std::find_if(plans_.begin(), plans_.end(),
                                   [&](const Plan& plan) { return plan.dims == inputs_.dims(); });
  if (cached != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, cached);
    return plans_.front();
  }
  std::vector<int64_t> words(bundle_->module().plan_words);
  SmeltPlan plan{.struct_size = sizeof plan, .words = words.data(), .state = bundle_->state()};
  SmeltModuleError error = bundle_->module().plan(inputs_.dims().data(), &plan);
  if (error == nullptr && (plan.arena_bytes < 0 || plan.scratch_bytes < 0)) {
    error = "the memory that the model needs overflows";
  }
  if (error != nullptr) {
    throw Failure(SMELT_RT_INVALID_ARGUMENT,
                  std::string(error) + "; it was given " + inputs_.DescribeShapes());
  }
  if (plans_.size() == kCachedPlans) plans_.pop_back();
  plans_.push_front({inputs_.dims(), std::move(words), plan.arena_bytes, plan.scratch_bytes});
  return plans_.front();
}

void Context::Reserve(Buffer& buffer, size_t bytes) const {
  if (bundle_->guarded()) {
    buffer = Buffer::AllocateGuarded(bytes, SMELT_MODULE_ALIGNMENT);
  } else if (buffer.data() == nullptr || buffer.size() < bytes) {
    buffer = Buffer();  // first, so that the two are never held together
    buffer = Buffer::AllocateWorkspace(bytes);
  }
}

void Context::ReserveScratch(int64_t bytes) {
  for (int thread = 0; thread < threads_; ++thread) {
    Reserve(scratch_[thread], std::max(bytes, kLeastScratchBytes));
    scratch_data_[thread] = scratch_[thread].data();
  }
}

SmeltRun Context::Describe(const Plan& plan, const SmeltRtRunOptions& options) {
  SmeltRun run{
      .struct_size = sizeof run,
      .runtime = this,
      .state = bundle_->state(),
      .weights = bundle_->weights(),
      .plan = plan.words.data(),
      .arena = arena_.data(),
      .scratch = scratch_data_[0],
      .inputs = inputs_.data(),
      .threads = pool().threads(),
      .device_type = output_place(),
      .stream = options.stream,
      .input_dims = inputs_.dims().data(),
      .rows_to_read = (keeper_ != nullptr ? keeper_->rows_to_read : all_rows_).data(),
      .is_in_sequence = keeper_ != nullptr,
      .may_return_early = options.returns_early != 0 && output_place() != kDLCPU,
  };
  run.allocate_output = [](const SmeltRun* run, int64_t index, int64_t rank, const int64_t* shape) {
    return ContextOf(run).AllocateOutput(index, {shape, static_cast<size_t>(rank)});
  };
  run.extend_input = [](const SmeltRun* run, int64_t input, int64_t axis, int64_t index,
                        int64_t rank, const int64_t* shape, int64_t* capacity) {
    return ContextOf(run).ExtendInput(input, axis, index, {shape, static_cast<size_t>(rank)},
                                      *capacity);
  };
  run.allocate = [](const SmeltRun* run, int64_t bytes) { return ContextOf(run).Allocate(bytes); };
  run.release = [](const SmeltRun* run, void* memory) { ContextOf(run).Release(memory); };
  run.grow_scratch = [](const SmeltRun* run, int64_t bytes) {
    return const_cast<SmeltRun*>(run)->scratch = ContextOf(run).GrowScratch(bytes);
  };
  run.parallel_for = [](const SmeltRun* run, SmeltTasks tasks, const void* closure, int64_t count) {
    Context& context = ContextOf(run);
    context.pool().ParallelFor(tasks, closure, count, context.scratch_data_.data());
  };
  run.run_part = [](const SmeltRun* run, int64_t index, const void* const* inputs,
                    const int64_t* input_dims, void* const* outputs, const int64_t* output_bytes) {
    return ContextOf(run).RunPart(index, inputs, input_dims, outputs, output_bytes);
  };
  run.draw = [](const SmeltRun* run, int64_t stream, const int64_t* seed, uint64_t* value) {
    Context& context = ContextOf(run);
    const void* drawn =
        context.OrNull([&] { return context.draws_.Next(stream, seed, *value) ? value : nullptr; });
    return drawn != nullptr ? nullptr : "the system has no random numbers to give";
  };
  if (options.profile != 0) {
    run.begin_step = [](const SmeltRun* run, int64_t step, int64_t flops, int64_t bytes) {
      ContextOf(run).profiler_.BeginStep(step, flops, bytes);
    };
  }
  return run;
}

void Context::CallModule(const SmeltRun& run) {
  const SmeltModuleError error = bundle_->module().run(&run);
  if (failure_) std::rethrow_exception(failure_);
  if (error != nullptr) throw Failure(SMELT_RT_RUN_FAILED, error);
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (outputs_[i] != nullptr) continue;
    throw Failure(SMELT_RT_INVALID_BUNDLE,
                  "the module gave no output " + Quoted(bundle_->manifest().outputs[i].name));
  }
}

Buffer Context::TakeBuffer(size_t bytes, size_t alignment) {
  return bundle_->guarded() ? Buffer::AllocateGuarded(bytes, alignment) : cache_->Take(bytes);
}

// It may outlive the context.
std::shared_ptr<void> Context::OutputMemory(int64_t index, std::span<const int64_t> shape) {
  const TensorSpec& spec = bundle_->manifest().outputs[index];
  const size_t bytes = DenseBytes(spec.type, shape);
  // A sequence keeps its outputs, and so must own them.
  if (options_->allocate_output != nullptr && keeper_ == nullptr) {
    void* memory =
        options_->allocate_output(options_->caller, index, std::ssize(shape), shape.data());
    if (memory != nullptr) return {std::shared_ptr<void>(), memory};
    if (bytes > 0) {
      throw Failure(SMELT_RT_OUT_OF_RESOURCES,
                    "the caller has no memory for the output " + Quoted(spec.name));
    }
  }
  if (output_place() != kDLCPU) return AllocateOnDevice(bundle_, bytes);
  Buffer buffer = TakeBuffer(bytes, ElementBytes(spec.type));
  void* data = buffer.data();
  return {data, [buffer = std::move(buffer), home = std::weak_ptr(cache_)](void*) mutable {
            if (const std::shared_ptr<BufferCache> cache = home.lock())
              cache->Return(std::move(buffer));
          }};
}

template <typename Body>
void* Context::OrNull(const Body& body) noexcept {
  try {
    return body();
  } catch (...) {
    failure_ = std::current_exception();
    return nullptr;
  }
}

void* Context::AllocateOutput(int64_t index, std::span<const int64_t> shape) noexcept {
  return OrNull([&] {
    if (index < 0 || index >= std::ssize(outputs_)) {
      throw Failure(SMELT_RT_INVALID_BUNDLE, "the module has more outputs than its manifest");
    }
    const DLDataType type = bundle_->manifest().outputs[index].type;
    outputs_[index] =
        std::make_unique<Output>(type, shape, output_place(), OutputMemory(index, shape));
    return outputs_[index]->data();
  });
}

void* Context::ExtendInput(int64_t input, int64_t axis, int64_t index,
                           std::span<const int64_t> shape, int64_t& capacity) noexcept {
  return OrNull([&]() -> void* {
    const Manifest& manifest = bundle_->manifest();
    if (input < 0 || input >= std::ssize(manifest.inputs) || index < 0 ||
        index >= std::ssize(outputs_) || axis < 0 || axis >= std::ssize(shape) ||
        !Continues(shape, inputs_.ShapeOf(input), axis)) {
      throw Failure(SMELT_RT_INVALID_BUNDLE, "the module has an output that extends no input");
    }
    const Keeper::Copier copy = [&](const Tensor& from, const Tensor& to) {
      CopyRows(from, to, axis, &pool(), scratch_data_.data());
    };
    if (const Tensor* kept =
            keeper_ != nullptr ? keeper_->extend(input, index, axis, shape, copy) : nullptr) {
      outputs_[index] = std::make_unique<Output>(kept->type, shape, kept->View().device.device_type,
                                                 kept->memory);
      capacity = kept->capacity;
      return kept->memory.get();
    }
    if (cache_device() != nullptr) return nullptr;
    const auto borrowed = [&](std::span<const int64_t> sizes, const void* data) {
      return Tensor{manifest.outputs[index].type,
                    {sizes.begin(), sizes.end()},
                    {std::shared_ptr<void>(), const_cast<void*>(data)}};
    };
    void* output = AllocateOutput(index, shape);
    if (output != nullptr)
      copy(borrowed(inputs_.ShapeOf(input), inputs_.data()[input]), borrowed(shape, output));
    capacity = shape[axis];
    return output;
  });
}

void* Context::Allocate(int64_t bytes) noexcept {
  return OrNull([&] {
    if (bytes < 0) throw Failure(SMELT_RT_OUT_OF_RESOURCES, "a tensor's size overflows");
    allocations_.push_back(TakeBuffer(bytes, SMELT_MODULE_ALIGNMENT));
    return allocations_.back().data();
  });
}

void* Context::GrowScratch(int64_t bytes) noexcept {
  return OrNull([&] {
    if (std::cmp_greater(bytes, scratch_[0].size())) ReserveScratch(bytes);
    return scratch_data_[0];
  });
}

SmeltModuleError Context::RunPart(int64_t index, const void* const* inputs,
                                  const int64_t* input_dims, void* const* outputs,
                                  const int64_t* output_bytes) noexcept {
  try {
    if (index < 0 || index >= std::ssize(parts_))
      throw Failure(SMELT_RT_INVALID_BUNDLE, "the module has more parts than its manifest");
    const Manifest& manifest = parts_[index]->bundle().manifest();
    std::vector<DLTensor> tensors;
    std::vector<const DLTensor*> arguments;
    tensors.reserve(manifest.inputs.size());
    for (const TensorSpec& spec : manifest.inputs) {
      tensors.push_back({const_cast<void*>(*inputs++),
                         {kDLCPU, 0},
                         static_cast<int32_t>(spec.sizes.size()),
                         spec.type,
                         const_cast<int64_t*>(input_dims)});
      arguments.push_back(&tensors.back());
      input_dims += spec.sizes.size();
    }
    std::vector<DLManagedTensorVersioned*> results(manifest.outputs.size());
    parts_[index]->Run(arguments, results, {});
    bool all_fit = true;
    for (size_t i = 0; i < results.size(); ++i) {
      const DLTensor& result = results[i]->dl_tensor;
      all_fit &= std::cmp_equal(
          DenseBytes(result.dtype, {result.shape, result.shape + result.ndim}), output_bytes[i]);
      if (all_fit) std::memcpy(outputs[i], result.data, output_bytes[i]);
      results[i]->deleter(results[i]);
    }
    return all_fit ? nullptr : "a part gave a result of the wrong size";
  } catch (...) {
    failure_ = std::current_exception();
    return "a part failed";
  }
}

void Context::Release(void* memory) noexcept {
  const auto found = std::find_if(allocations_.rbegin(), allocations_.rend(),
                                  [&](const Buffer& buffer) { return buffer.data() == memory; });
  if (found == allocations_.rend()) return;
  cache_->Return(std::exchange(*found, std::move(allocations_.back())));
  allocations_.pop_back();
}

}  // namespace smelt::runtime
