#include "plugins/cuda/module/traversal.h"

#include <algorithm>
#include <cstddef>
#include <utility>

namespace smelt::cuda {

namespace {

std::span<const int64_t> ShapeOfInput(const Program& program, const SmeltRun& run, size_t input) {
  const std::vector<Description::Input>& inputs = program.description().inputs;
  const int64_t* dims = run.input_dims;
  for (size_t i = 0; i < input; ++i) dims += inputs[i].rank;
  return {dims, dims + inputs[input].rank};
}

}  // namespace

int64_t TensorBytes(std::span<const int64_t> shape, int64_t element_bytes) {
  int64_t bytes = std::ranges::count(shape, 0) > 0 ? 0 : element_bytes;
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) {
      throw std::runtime_error("a tensor is too large to fit in memory");
    }
  }
  return bytes;
}

void BringInput(const Program& program, Queue& queue, Workplace& workplace, const SmeltRun& caller,
                size_t input) {
  const int64_t bytes = TensorBytes(ShapeOfInput(program, caller, input),
                                    program.description().inputs[input].element_bytes);
  queue.Copy(queue.Reserve(workplace.inputs[input], bytes), caller.inputs[input], bytes);
}

Traversal::~Traversal() {
  for (void* memory : allocations_)
    Driver::Get().cuMemFreeAsync.unchecked(Address(memory), queue_.stream());
}

template <typename Result, typename Body>
Result Traversal::Guarded(const SmeltRun* run, Result otherwise, const Body& body) noexcept {
  Traversal& traversal = *static_cast<Traversal*>(run->runtime);
  if (traversal.failure_) return otherwise;
  try {
    if constexpr (std::is_void_v<decltype(body(traversal))>) {
      body(traversal);
      return {};
    } else {
      return body(traversal);
    }
  } catch (...) {
    traversal.failure_ = std::current_exception();
    return otherwise;
  }
}

Calls Traversal::ProgramCalls() {
  return {
      .launch =
          [](const SmeltRun* run, const LaunchCall* call) {
            Guarded(run, 0, [&](Traversal& traversal) { traversal.Launch(*call); });
          },
      .copy =
          [](const SmeltRun* run, void* to, const void* from, int64_t bytes) {
            Guarded(run, 0, [&](Traversal& traversal) { traversal.queue_.Copy(to, from, bytes); });
          },
      .to_host =
          [](const SmeltRun* run, void* local, const void* from, int64_t bytes) {
            return Guarded<int64_t>(
                run, 1, [&](Traversal& traversal) { traversal.ToHost(local, from, bytes); });
          },
      .to_device =
          [](const SmeltRun* run, const void* local, int64_t bytes) {
            return Guarded<void*>(run, nullptr, [&](Traversal& traversal) {
              return traversal.ToDevice(local, bytes);
            });
          },
  };
}

void Traversal::Run(const Program::Plan& plan) {
  std::vector<const void*> inputs(workplace_.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (caller_.inputs[i] != nullptr) inputs[i] = workplace_.inputs[i].memory.get();
  }
  Calls calls = ProgramCalls();
  calls.faults = workplace_.faults.words();
  SmeltRun run{.struct_size = sizeof run,
               .runtime = this,
               .state = &calls,
               .weights = program_.weights(),
               .plan = plan.words.data(),
               .arena = workplace_.arena.memory.get(),
               .inputs = inputs.data()};
  run.allocate_output = [](const SmeltRun* run, int64_t index, int64_t rank, const int64_t* shape) {
    return Guarded<void*>(run, nullptr, [&](Traversal& traversal) {
      return traversal.AllocateOutput(index, {shape, shape + rank});
    });
  };
  run.extend_input = [](const SmeltRun* run, int64_t input, int64_t axis, int64_t index,
                        int64_t rank, const int64_t* shape, int64_t* capacity) {
    return Guarded<void*>(run, nullptr, [&](Traversal& traversal) {
      return traversal.ExtendInput(input, axis, index, {shape, shape + rank}, *capacity);
    });
  };
  run.allocate = [](const SmeltRun* run, int64_t bytes) {
    return Guarded<void*>(run, nullptr,
                          [&](Traversal& traversal) { return traversal.Allocate(bytes); });
  };
  run.release = [](const SmeltRun* run, void* memory) {
    Guarded(run, 0, [&](Traversal& traversal) { traversal.Release(memory); });
  };
  run.draw = [](const SmeltRun* run, int64_t stream, const int64_t* seed, uint64_t* value) {
    return static_cast<Traversal*>(run->runtime)->Draw(stream, seed, value);
  };
  const SmeltModuleError error = program_.Run(run);
  if (failure_) std::rethrow_exception(failure_);
  if (error != nullptr) throw std::runtime_error(error);
}

void Traversal::Launch(const LaunchCall& call) {
  if (caller_.begin_step != nullptr && call.step >= 0) {
    queue_.Finish();
    caller_.begin_step(&caller_, call.step, call.flops, call.bytes);
  }
  queue_.Launch(call);
}

SmeltModuleError Traversal::Draw(int64_t stream, const int64_t* seed, uint64_t* value) {
  is_repeatable_ = false;
  if (caller_.struct_size <= offsetof(SmeltRun, draw)) return "the bundle needs a newer runtime";
  return caller_.draw(&caller_, stream, seed, value);
}

void* Traversal::Allocate(int64_t bytes) {
  is_repeatable_ = false;
  return *allocations_.insert(program_.pool().AllocateOn(queue_.stream(), bytes)).first;
}

void Traversal::Release(void* memory) {
  if (allocations_.erase(memory) > 0) queue_.Free(memory);
}

void* Traversal::AllocateOutput(int64_t index, std::vector<int64_t> shape) {
  const int64_t bytes = TensorBytes(shape, program_.description().output_element_bytes[index]);
  output_shapes_[index] = std::move(shape);
  return queue_.Reserve(workplace_.outputs[index], bytes);
}

void* Traversal::ExtendInput(int64_t input, int64_t axis, int64_t index,
                             std::span<const int64_t> shape, int64_t& capacity) {
  if (IsInSequence(caller_)) {
    void* kept = caller_.extend_input(&caller_, input, axis, index, std::ssize(shape), shape.data(),
                                      &capacity);
    if (kept != nullptr) return kept;
    BringInput(program_, queue_, workplace_, caller_, input);
  }
  void* output = AllocateOutput(index, {shape.begin(), shape.end()});
  capacity = shape[axis];
  const int64_t row =
      TensorBytes(shape.subspan(axis + 1), program_.description().output_element_bytes[index]);
  queue_.CopyRows({.to = output,
                   .from = workplace_.inputs[input].memory.get(),
                   .to_stride = row * capacity,
                   .bytes = row * ShapeOfInput(program_, caller_, input)[axis]},
                  TensorBytes(shape.first(axis), 1));
  return output;
}

// What a kernel computed after a fault must not steer the program.
void Traversal::ToHost(void* local, const void* from, int64_t bytes) {
  is_repeatable_ = false;
  queue_.Copy(local, from, bytes);
  workplace_.faults.Check();
}

// The driver has read pageable memory by the time that the copy is queued.
void* Traversal::ToDevice(const void* local, int64_t bytes) {
  void*& copy = uploads_[local];
  Release(std::exchange(copy, Allocate(bytes)));
  queue_.Upload(copy, local, bytes);
  return copy;
}

}  // namespace smelt::cuda
