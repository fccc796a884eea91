// One traversal of the host program, which turns its calls into work on a queue.
#pragma once

#include <cstdint>
#include <exception>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "plugins/cuda/module/faults.h"

namespace smelt::cuda {

// The memory that the program works on. It outlasts a run, so that a graph can replay on it.
struct Workplace {
  Faults faults;
  Growing arena;
  std::vector<Growing> inputs;
  std::vector<Growing> outputs;
};

// None for one that a sequence keeps.
using OutputShapes = std::vector<std::optional<std::vector<int64_t>>>;

// An older runtime's struct ends before these.
inline bool HasModes(const SmeltRun& run) {
  return run.struct_size > offsetof(SmeltRun, may_return_early);
}
inline bool IsInSequence(const SmeltRun& run) { return HasModes(run) && run.is_in_sequence != 0; }

// Copies an input of the caller's to the workplace.
void BringInput(const Program& program, Queue& queue, Workplace& workplace, const SmeltRun& caller,
                size_t input);

class Traversal {
 public:
  // `caller` is the run that the runtime asked for.
  Traversal(const Program& program, Queue& queue, Workplace& workplace, const SmeltRun& caller)
      : program_(program),
        queue_(queue),
        workplace_(workplace),
        caller_(caller),
        output_shapes_(workplace.outputs.size()) {}
  Traversal(const Traversal&) = delete;
  ~Traversal();

  void Run(const Program::Plan& plan);

  const OutputShapes& output_shapes() const { return output_shapes_; }
  // Whether the same calls would follow from any inputs of the same shapes.
  bool is_repeatable() const { return is_repeatable_; }

 private:
  // The program cannot pass an exception on, so a failure is kept and gives `otherwise`.
  template <typename Result, typename Body>
  static Result Guarded(const SmeltRun* run, Result otherwise, const Body& body) noexcept;
  static Calls ProgramCalls();

  void Launch(const LaunchCall& call);
  SmeltModuleError Draw(int64_t stream, const int64_t* seed, uint64_t* value);
  void* Allocate(int64_t bytes);
  void Release(void* memory);
  void* AllocateOutput(int64_t index, std::vector<int64_t> shape);
  void* ExtendInput(int64_t input, int64_t axis, int64_t index, std::span<const int64_t> shape,
                    int64_t& capacity);
  void ToHost(void* local, const void* from, int64_t bytes);
  void* ToDevice(const void* local, int64_t bytes);

  const Program& program_;
  Queue& queue_;
  Workplace& workplace_;
  const SmeltRun& caller_;
  OutputShapes output_shapes_;
  std::set<void*> allocations_;
  std::map<const void*, void*> uploads_;
  std::exception_ptr failure_;
  bool is_repeatable_ = true;
};

int64_t TensorBytes(std::span<const int64_t> shape, int64_t element_bytes);

}  // namespace smelt::cuda
