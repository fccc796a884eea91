// A kernel being written: its arguments, its scratch memory, its loops and its memory accesses.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "smelt/kit/index/index_space.h"
#include "smelt/kit/ir/arithmetic.h"
#include "smelt/kit/kernel/launch.h"

namespace smelt::kit {

using ir::Vectors;

// An array that a kernel reads or writes.
struct Memory {
  ir::Expr address;
  ir::Scalar scalar;
  bool is_read_only = false;  // Loads are then shared and hoisted.
  bool has_slack = false;     // A last, partial vector may be loaded and stored whole.

  Memory At(ir::Expr element) const {
    return {Advance(address, element * BytesOf(scalar)), scalar, is_read_only, has_slack};
  }
};

class Kernel {
 public:
  explicit Kernel(Vectors vectors);

  ir::Builder& code() { return code_; }
  IndexSpace& indices() { return indices_; }
  Vectors vectors() const { return vectors_; }
  int LanesOf(ir::Scalar scalar) const;
  int LanesFor(ir::Scalar scalar, Dim extent) const {
    return vectors_.Fitted(LanesOf(scalar), Typical(extent));
  }
  // Bytes are slow to load under a mask, so their vectors shrink to fit.
  int LanesToCopy(ir::Scalar scalar, Dim extent) const;

  // Each of these becomes an argument when it is first asked for.
  Memory Input(Value value, const Packing& packing = {});
  Memory Output(Value value);
  Index Size(Dim dim);
  // As an argument, whatever it is, so that kernels which differ only in it are one.
  Index OpaqueSize(Dim dim);
  Indices Sizes(const Shape& shape);
  ir::Expr Count() { return Word({Argument::Kind::kCount}); }
  Index Capacity(Value extension);
  ir::Expr RowsToRead(Value output) { return Word({Argument::Kind::kRowsToRead, output}); }
  Memory Workspace(ir::Scalar scalar) { return {Word({Argument::Kind::kWorkspace}), scalar}; }
  ir::Expr Emit(Dim dim) { return indices_.Emit(Size(dim)); }

  // Memory private to the thread or the warp, with slack. Where one lane reads what another wrote,
  // or overwrites what another read, the code must Synchronize() in between.
  Memory Scratch(ir::Scalar scalar, Dim elements);

  // Runs `prepare` unless this thread last ran it, in this launch, for the same `key`. A kernel
  // has at most one such place, and the key is not negative.
  void Once(ir::Expr key, const std::function<void()>& prepare);

  // The outermost loop: over the tasks of this call, out of all positions in `grid`.
  void ForEachTask(const Shape& grid, const std::function<void(const Indices&)>& body);

  // The same, for tasks that can be cut into up to `most_shares`. The body also gets which share it
  // is, and of how many.
  void ForEachShare(const Shape& grid, int64_t most_shares,
                    const std::function<void(const Indices&, ir::Expr, ir::Expr)>& body);

  using LoopBody = std::function<void(const Index&)>;
  void Loop(Dim extent, const LoopBody& body);
  void Loops(const Shape& shape, const std::function<void(const Indices&)>& body);

  // Like Loops, but written out where the shape is small and fixed.
  void Unrolled(const Shape& shape, const std::function<void(const Indices&)>& body);

  // A loop of whole vectors, and then the body again for a partial one, whose missing lanes touch
  // no memory. `span` restricts it to a range that begins at a multiple of `lanes`.
  struct Span {
    ir::Expr begin;
    int64_t size;  // A multiple of `lanes`; the range ends there or at the extent.
  };
  void VectorLoop(Dim extent, int lanes, const LoopBody& body, std::optional<Span> span = {});

  // Like VectorLoop, but written out where the extent is a few whole vectors.
  void UnrolledVectorLoop(Dim extent, int lanes, const LoopBody& body);

  // Writes `body` with every VectorLoop over all of `extent` ending early, at `end`.
  void Shortened(Dim extent, ir::Expr end, const std::function<void()>& body);

  // Writes `body` as if the open VectorLoop had no missing lanes, for vectors along another axis.
  void Unmasked(const std::function<void()>& body);

  // Writes `body` with each load of an operand's element as a prefetch, which gives zero. Its
  // positions need not exist.
  void Prefetching(const std::function<void()>& body);

  // Up to four vectors as one, so that a chain of dependent operations does not wait on itself.
  static int WideLanes(Dim extent, int lanes);

  // Of the innermost open VectorLoop: its lanes, and in a partial vector those that exist.
  int lanes() const { return lanes_; }
  ir::Expr tail_mask() const { return tail_mask_; }

  // 16-bit floats are loaded as, and stored from, f32. Lanes outside `guard` are zero.
  ir::Expr Load(const Memory& memory, const Index& offset, ir::Expr guard = {});
  void Store(const Memory& memory, const Index& offset, ir::Expr value);

  // The same for an operand and for the result, of which each element is stored once. An operand
  // that is only ever loaded at the offset of the next store can be overwritten by the result.
  ir::Expr LoadElement(Value operand, const Packing& packing, const Index& offset, ir::Expr guard);
  void StoreElement(Value result, const Index& offset, ir::Expr value);

  // Makes the run fail if `condition` holds in a lane that exists and is within `guard`.
  void FailIf(ir::Expr condition, ir::Expr guard, Fault fault);

  // This way of writing the kernel cannot work, and another must be chosen.
  void Abandon() { abandoned_ = true; }

  std::optional<Launch> Finish();

 private:
  ir::Expr Word(Argument argument);
  Memory Tensor(Value value, const Packing& packing);
  ir::Expr Address(Memory memory, const Index& offset);
  ir::Expr EveryOther(ir::Scalar bits, ir::Expr first, ir::Expr mask, bool is_read_only);
  ir::Expr SpacedBytes(ir::Scalar bits, ir::Expr first, int step, bool is_read_only);
  ir::Expr MaybeBroadcast(const Memory& memory, const Index& offset, ir::Expr mask);
  ir::Expr Repeated(const Memory& memory, const IndexSpace::Repetition& lanes, ir::Expr mask);
  ir::Expr AddressOrZeros(const Memory& memory, const Index& offset, ir::Expr guard);

  Vectors vectors_;
  ir::Builder code_;
  IndexSpace indices_;
  Launch launch_;
  ir::Expr tail_mask_;
  int lanes_ = 1;
  Dim shortened_;
  ir::Expr shortened_end_;
  bool abandoned_ = false;
  bool is_prefetching_ = false;
  std::set<Index> zeros_or_ones_;  // Among the sizes.
  std::vector<std::pair<Value, Index>> loads_since_store_;
  std::set<Value> must_stay_;  // Operands that the result cannot overwrite.
};

// Writes a kernel in each of `count` ways, and keeps the one that should run fastest, with the
// first winning near ties. Sets `chosen` to its number.
Launch Cheapest(Vectors vectors, size_t count, const std::function<void(Kernel&, size_t)>& write,
                size_t* chosen = nullptr);

// The same, but none if every way is abandoned.
std::optional<Launch> CheapestIfAny(Vectors vectors, size_t count,
                                    const std::function<void(Kernel&, size_t)>& write,
                                    size_t* chosen);

// Between an element as it is computed and as memory holds it, whose type is StoredBits().
ir::Scalar StoredBits(ir::Scalar stored);
ir::Expr ToStored(ir::Expr value, ir::Scalar stored);
ir::Expr FromStored(ir::Expr bits, ir::Scalar stored);

}  // namespace smelt::kit
