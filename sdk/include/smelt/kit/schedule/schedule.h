// What a bundle does when it runs, and where each value lies, as data. The passes in passes.h fill
// it in, and the host program only spells it out.
//
//   Block     a graph: the model, or a body of an If or a Loop
//   Wave      commands that run side by side, and the buffers that are released after them
//   Command   one node
//   Buffer    memory for one value after another
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "smelt/kit/kernel/launch.h"
#include "smelt/kit/region.h"
#include "smelt/kit/schedule/arena.h"

namespace smelt::kit {

using BufferId = size_t;  // In Schedule::buffers.

struct Buffer {
  enum class Memory {
    kArena,    // The inputs' shapes decide its size.
    kHeap,     // Data does, or control flow makes it.
    kOutput,   // The caller gets it.
    kCarried,  // A Loop keeps it from one trip to the next.
  };

  Memory memory;
  Value first_value;   // Which gives the size.
  int64_t number = 0;  // Among the outputs, or in Schedule::lifetimes.
};

constexpr bool IsStep(Class of) { return of <= Class::kRegion; }

struct Block;

struct Command {
  // Whether it launches the backend's kernels. The host program does the others itself.
  bool is_step() const { return IsStep(kind); }

  Class kind;
  Node node;
  std::vector<Block> bodies;     // For an If, then and else.
  std::vector<Value> last_uses;  // Those of its block's own values that are dead after it.

  // The launches, and then the variants, have handed their kernels to the device, for these names.
  Step step;
  std::vector<std::string> kernels;
  Dim bytes;  // Read and written.
  Faults faults;

  Value overwritten;  // The operand whose buffer the first result takes.
  std::vector<BufferId> allocated;
  int64_t typical_live_bytes = 0;  // In the arena.
};

struct Wave {
  std::vector<Command> commands;
  std::vector<BufferId> released;
};

struct Block {
  Graph graph;
  std::vector<Wave> waves;
  // The block's own outputs, and their buffers once it has handed them over.
  std::vector<Value> last_uses;
  std::vector<BufferId> released;
};

// Which sizes follow from the inputs' shapes alone.
class InputSizes {
 public:
  explicit InputSizes(Graph graph);

  bool Decide(const Shape& shape) const;
  // Where the first axis of each input is 1, and other symbols are as Typical has them.
  int64_t TypicalBytes(Value value) const;

 private:
  bool Decide(Dim size) const;

  std::unordered_set<Dim> batches_;
  mutable std::unordered_map<Dim, bool> decided_;
  mutable std::map<SmeltDim, int64_t> typical_;
};

struct Schedule {
  // One command a wave, in the graph's order, and no memory.
  explicit Schedule(Graph graph);

  // What the buffer of a step's result is, unless the result is a view.
  Buffer::Memory MemoryFor(Value result) const;
  // The value in whose memory it lies, as a view or an alias; null if it has its own.
  Value HostOf(Value value) const;

  Block main;
  InputSizes input_sizes;
  std::unordered_map<Value, int64_t> output_numbers;  // The first of each.
  // Results of an If that have no memory, since each branch writes the output itself.
  std::unordered_set<Value> returned_by_branches;

  Storage storage;
  // Where a copy is left out: its operand to its result, or its result to a model's input.
  std::unordered_map<Value, Value> aliases;
  std::vector<Buffer> buffers;
  std::unordered_map<Value, BufferId> buffer_of;
  std::vector<Lifetime> lifetimes;  // Of the arena's buffers.
  Arena arena;
};

// What a node reads, with what its bodies capture.
std::vector<Value> OperandsOf(Node node);

// Visits a block and then, in order, the blocks in it.
void ForEachBlock(Block& block, const std::function<void(Block&)>& visit);
// In the order of execution, each before those in its bodies.
void ForEachCommand(Block& block, const std::function<void(Command&)>& visit);

std::string Print(const Schedule& schedule);

// Throws if running the finished schedule could read a value that is not there, or mix up two.
void Verify(const Schedule& schedule);

}  // namespace smelt::kit
