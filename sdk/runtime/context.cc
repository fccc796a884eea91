#include "sdk/runtime/context.h"

#include <unistd.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "sdk/runtime/element_type.h"
#include "sdk/runtime/failure.h"

namespace smelt::runtime {
namespace {

constexpr size_t kCachedPlans = 64;
constexpr int64_t kLeastScratchBytes = 1024;

// Beyond two of each output, since a caller often holds one result while it computes the next.
constexpr size_t kSpareBuffers = 4;

Context& ContextOf(const SmeltRun* run) { return *static_cast<Context*>(run->runtime); }

}  // namespace

Context::Context(std::shared_ptr<const Bundle> bundle, int threads)
    : bundle_(std::move(bundle)),
      threads_(threads),
      pool_(std::make_unique<ThreadPool>(threads)),
      pool_process_(getpid()),
      scratch_(threads),
      scratch_data_(threads),
      inputs_(bundle_->manifest().inputs, bundle_->guarded()),
      outputs_(bundle_->manifest().outputs.size()) {
  const size_t capacity = bundle_->guarded() ? 0 : 2 * outputs_.size() + kSpareBuffers;
  cache_ = std::make_shared<BufferCache>(capacity);
}

Context::~Context() { AbandonPoolIfForked(); }

// A forked child has none of the pool's threads, so it can neither use nor join them.
void Context::AbandonPoolIfForked() {
  if (threads_ == 1 || pool_process_ == getpid()) return;
  std::ignore = pool_.release();
  pool_process_ = getpid();
}

void Context::Run(Tensors inputs, std::span<DLManagedTensorVersioned*> outputs, bool profile) {
  AbandonPoolIfForked();
  if (pool_ == nullptr) pool_ = std::make_unique<ThreadPool>(threads_);
  profiler_.Reset(profile ? bundle_->manifest().steps.size() : 0);

  const auto end_run = [](Context* context) { context->EndRun(); };
  const std::unique_ptr<Context, decltype(end_run)> on_exit(this);
  inputs_.Bind(inputs);
  const Plan& plan = PlanForInputs();
  Reserve(arena_, plan.arena_bytes);
  ReserveScratch(plan.scratch_bytes);
  CallModule(Describe(plan, profile));
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = Output::Release(std::move(outputs_[i]));
}

void Context::EndRun() {
  pool_->Rest();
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
  SmeltPlan plan{.struct_size = sizeof plan, .words = words.data()};
  SmeltModuleError error = bundle_->module().plan(inputs_.dims().data(), &plan);
  if (error == nullptr && (plan.arena_bytes < 0 || plan.scratch_bytes < 0)) {
    error = "the memory that it needs overflows";
  }
  if (error != nullptr) {
    throw Failure(SMELT_RT_INVALID_ARGUMENT,
                  "the model cannot run on " + inputs_.DescribeShapes() + ": " + error);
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

SmeltRun Context::Describe(const Plan& plan, bool profile) {
  SmeltRun run{
      .struct_size = sizeof run,
      .runtime = this,
      .state = bundle_->state(),
      .weights = bundle_->weights(),
      .plan = plan.words.data(),
      .arena = arena_.data(),
      .scratch = scratch_data_[0],
      .inputs = inputs_.data(),
      .threads = threads_,
      .device_type = kDLCPU,
  };
  run.allocate_output = [](const SmeltRun* run, int64_t index, int64_t rank, const int64_t* shape) {
    return ContextOf(run).AllocateOutput(index, {shape, static_cast<size_t>(rank)});
  };
  run.allocate = [](const SmeltRun* run, int64_t bytes) { return ContextOf(run).Allocate(bytes); };
  run.release = [](const SmeltRun* run, void* memory) { ContextOf(run).Release(memory); };
  run.grow_scratch = [](const SmeltRun* run, int64_t bytes) {
    return const_cast<SmeltRun*>(run)->scratch = ContextOf(run).GrowScratch(bytes);
  };
  run.parallel_for = [](const SmeltRun* run, SmeltTasks tasks, const void* closure, int64_t count) {
    Context& context = ContextOf(run);
    context.pool_->ParallelFor(tasks, closure, count, context.scratch_data_.data());
  };
  if (profile) {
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

void* Context::AllocateOutput(int64_t index, std::span<const int64_t> shape) noexcept {
  try {
    if (index < 0 || index >= std::ssize(outputs_)) {
      throw Failure(SMELT_RT_INVALID_BUNDLE, "the module has more outputs than its manifest");
    }
    const DLDataType type = bundle_->manifest().outputs[index].type;
    const size_t bytes = DenseBytes(type, shape);
    Buffer buffer = bundle_->guarded() ? Buffer::AllocateGuarded(bytes, ElementBytes(type))
                                       : cache_->Take(bytes);
    outputs_[index] = std::make_unique<Output>(type, shape, std::move(buffer), cache_);
    return outputs_[index]->data();
  } catch (...) {
    failure_ = std::current_exception();
    return nullptr;
  }
}

void* Context::Allocate(int64_t bytes) noexcept {
  try {
    if (bytes < 0) throw Failure(SMELT_RT_OUT_OF_RESOURCES, "a tensor's size overflows");
    allocations_.push_back(bundle_->guarded()
                               ? Buffer::AllocateGuarded(bytes, SMELT_MODULE_ALIGNMENT)
                               : cache_->Take(bytes));
    return allocations_.back().data();
  } catch (...) {
    failure_ = std::current_exception();
    return nullptr;
  }
}

void* Context::GrowScratch(int64_t bytes) noexcept {
  try {
    if (std::cmp_greater(bytes, scratch_[0].size())) ReserveScratch(bytes);
    return scratch_data_[0];
  } catch (...) {
    failure_ = std::current_exception();
    return nullptr;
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
