// Writes a module's function "plan", which works out all that follows from the inputs' shapes:
// it checks them, and finds the arena's offsets and the size of the scratch memory.
#pragma once

#include <memory>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "plugins/codegen/host/host_function.h"
#include "plugins/codegen/host/memory_plan.h"

namespace smelt::codegen {

class Plan {
 public:
  // The plan's first words are `input_sizes()`; then comes an offset for each buffer.
  explicit Plan(Graph graph);

  const Shape& input_sizes() const { return input_sizes_; }
  bool Knows(const Shape& shape) const { return function_.Knows(shape); }

  // Those of the graph's facts that only the run can check.
  const std::vector<Fact>& open_facts() const { return open_facts_; }

  // Returns the word that holds the buffer's offset. It is live until it is freed.
  int64_t Allocate(Value value);
  void Free(Value value);

  // Gives `to` the buffer of `from`, if that has one which fits exactly.
  bool HandOver(Value from, Value to);

  // Of the buffers that are live now, at the sizes of typical_arena_bytes().
  int64_t typical_live_bytes() const { return typical_live_bytes_; }

  void NeedScratch(Dim bytes);

  std::unique_ptr<ir::Function> Finish();
  int64_t words() const { return std::ssize(input_sizes_) + std::ssize(lifetimes_); }

  // Valid after Finish(): where the first axis of each input is 1, and other symbols are 128.
  int64_t typical_arena_bytes() const { return typical_arena_bytes_; }

 private:
  HostFunction function_;
  Shape input_sizes_;
  std::unordered_set<Dim> batches_;
  std::vector<Fact> open_facts_;
  std::unordered_map<Value, size_t> buffers_;
  std::vector<Lifetime> lifetimes_;
  std::vector<ir::Expr> sizes_;
  ir::Expr scratch_bytes_;
  int64_t clock_ = 0;
  int64_t typical_live_bytes_ = 0;
  int64_t typical_arena_bytes_ = 0;
};

}  // namespace smelt::codegen
