#include "plugins/codegen/host/plan.h"

#include <algorithm>
#include <cstddef>
#include <limits>

#include "plugins/codegen/tensor.h"
#include "smelt/module.h"

namespace smelt::codegen {
namespace {

using ir::Expr;
using ir::Scalar;

enum Parameter { kInputDims, kPlan, kParameters };

}  // namespace

Plan::Plan(Graph graph) : function_(kParameters), open_facts_(graph.facts()) {
  ir::Builder& code = function_.code();
  for (Value input : graph.inputs()) {
    input_sizes_ = Joined(input_sizes_, input.shape());
    if (input.dim(0).kind() == Dim::Kind::kSymbol && input.rank() > 1)
      batches_.insert(input.dim(0));
  }
  const Expr words =
      code.Argument(Scalar::kPointer, Advance(code.Parameter(kPlan), offsetof(SmeltPlan, words)));
  std::vector<Expr> given;
  for (int64_t i = 0; i < std::ssize(input_sizes_); ++i) {
    given.push_back(code.Argument(Scalar::kI64, WordAt(code.Parameter(kInputDims), i)));
    code.Store(given.back(), WordAt(words, i));
  }
  function_.Bind(input_sizes_, given);
  function_.CheckKnown(open_facts_);
  scratch_bytes_ = code.Int(SMELT_MODULE_ALIGNMENT);
}

int64_t Plan::Allocate(Value value) {
  const auto guess = [&](Dim symbol) { return batches_.contains(symbol) ? 1 : Typical(symbol); };
  const int64_t typical = std::max<int64_t>(1, Typical(BytesOf(value), guess));
  buffers_[value] = lifetimes_.size();
  lifetimes_.push_back({.first = ++clock_,
                        .last = std::numeric_limits<int64_t>::max(),
                        .typical_bytes = ir::RoundUp(typical, SMELT_MODULE_ALIGNMENT)});
  typical_live_bytes_ += lifetimes_.back().typical_bytes;
  sizes_.push_back(RoundUp(function_.BytesOf(value), SMELT_MODULE_ALIGNMENT));
  return words() - 1;
}

void Plan::Free(Value value) {
  if (const auto buffer = buffers_.find(value); buffer != buffers_.end()) {
    lifetimes_[buffer->second].last = clock_;
    typical_live_bytes_ -= lifetimes_[buffer->second].typical_bytes;
  }
}

bool Plan::HandOver(Value from, Value to) {
  if (!buffers_.contains(from) || BytesOf(from) != BytesOf(to) ||
      BytesOf(from.element_type()) != BytesOf(to.element_type())) {
    return false;
  }
  buffers_[to] = buffers_.extract(from).mapped();
  return true;
}

void Plan::NeedScratch(Dim bytes) { scratch_bytes_ = Max(scratch_bytes_, function_.Emit(bytes)); }

std::unique_ptr<ir::Function> Plan::Finish() {
  ir::Builder& code = function_.code();
  const Expr plan = code.Parameter(kPlan);
  const Expr words = code.Argument(Scalar::kPointer, Advance(plan, offsetof(SmeltPlan, words)));
  const MemoryPlan memory = PlanMemory(lifetimes_);
  typical_arena_bytes_ = memory.typical_bytes;

  std::vector<Expr> ends(sizes_.size());
  Expr arena_bytes = code.Int(0);
  for (const auto& [buffer, below] : memory.placements) {
    Expr offset = code.Int(0);
    for (size_t other : below) offset = Max(offset, ends[other]);
    code.Store(offset, WordAt(words, input_sizes_.size() + buffer));
    ends[buffer] = offset + sizes_[buffer];
    arena_bytes = Max(arena_bytes, ends[buffer]);
  }
  code.Store(arena_bytes, Advance(plan, offsetof(SmeltPlan, arena_bytes)));
  code.Store(scratch_bytes_, Advance(plan, offsetof(SmeltPlan, scratch_bytes)));
  return function_.Finish();
}

}  // namespace smelt::codegen
