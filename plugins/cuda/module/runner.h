// Runs a program, one run at a time, and replays the runs whose input shapes it has seen.
//
//   first run at some shapes    calls the program; the libraries choose their methods
//   second run                  keeps the same calls as a Replay
//   later runs                  queue that
//
// Inputs and outputs are copied, so that the graph's addresses stay fixed. The runs of a sequence
// never repeat their shapes, and have EditedGraphs instead.
#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <vector>

#include "plugins/cuda/module/traversal.h"

namespace smelt::cuda {

// Only a capture takes in the libraries' calls too, but it disturbs other threads.
enum class Graphs { kNone, kBuilt, kCaptured };

class Runner {
 public:
  explicit Runner(const Program& program);
  Runner(const Runner&) = delete;
  ~Runner();

  void Run(const SmeltRun& run);

 private:
  // What is kept for one set of input shapes.
  struct Memo {
    std::vector<int64_t> key;
    Program::Plan plan;
    OutputShapes output_shapes;
    int64_t repeatable_at = -1;  // The queue's growths, after a traversal that could be repeated.
    std::optional<Replay> replay;
  };

  Memo& MemoFor(const SmeltRun& run);
  void CopyInputs(const SmeltRun& run);
  void TryToCapture(const SmeltRun& run, Memo& memo);
  void Keep(Replay replay, Memo& memo);
  void StepDown(const std::string& why);
  void Compute(const SmeltRun& run, Memo& memo);
  void ComputeInSequence(const SmeltRun& run, Memo& memo);
  void CopyOutputs(const SmeltRun& run, const Memo& memo);

  const Program& program_;
  Graphs graphs_;
  Queue queue_;
  Workplace workplace_;
  std::list<Memo> memos_;  // The most recently used first.
  EditedGraphs edited_;
};

}  // namespace smelt::cuda
