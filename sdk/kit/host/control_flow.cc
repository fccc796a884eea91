// If and Loop in the host program. A tensor that leaves a body is copied to memory of its own,
// since its size, and the buffer that it came from, may differ from one pass to the next. Only
// an Extension stays where it is.

#include <limits>
#include <map>
#include <vector>

#include "sdk/kit/host/run.h"
#include "smelt/kit/kernel/kernel.h"

namespace smelt::kit {
namespace {

using ir::Expr;
using ir::Scalar;
using ir::Variable;

Expr ReadScalar(Run& run, Value value) {
  const Scalar scalar = StoredScalar(value);
  return FromStored(run.function().code().Load(StoredBits(scalar), run.Readable(value)), scalar);
}

// A tensor whose address and shape are only known as the program runs.
class TensorVariable {
 public:
  // Sizes start as those of `shape`, or as zero where they are not known yet.
  TensorVariable(Run& run, const Shape& shape) : run_(run), address_(run.function().code().Null()) {
    HostFunction& function = run.function();
    for (Dim dim : shape) sizes_.emplace_back(function.Emit(function.Knows(dim) ? dim : 0));
  }

  struct Snapshot {
    Expr address;
    std::vector<Expr> sizes;
  };

  static Snapshot CopyOf(Run& run, Value value) {
    const Expr bytes = run.function().BytesOf(value);
    const Expr address = run.Allocate(bytes);
    run.Copy(address, run.AddressOf(value), bytes);
    return {address, run.function().Emit(value.shape())};
  }

  Snapshot Get() const {
    Snapshot now{address_.Get()};
    for (const Variable& size : sizes_) now.sizes.push_back(size.Get());
    return now;
  }

  // Releases the memory that it held before.
  void Set(const Snapshot& tensor) const {
    run_.Release(address_.Get());
    address_.Set(tensor.address);
    for (size_t axis = 0; axis < sizes_.size(); ++axis) sizes_[axis].Set(tensor.sizes[axis]);
  }

  void Resize(size_t axis, Expr size) const { sizes_[axis].Set(size); }

  void StandFor(Value value) const {
    const Snapshot now = Get();
    if (!value) return run_.Release(now.address);
    run_.function().Bind(value.shape(), now.sizes);
    run_.Place(value, now.address);
  }

 private:
  Run& run_;
  Variable address_;
  std::vector<Variable> sizes_;
};

// Keeps room along an axis of a carried tensor, which doubles when it is used up.
class Growth {
 public:
  Growth(Run& run, const TensorVariable& tensor, Value next, int64_t axis)
      : run_(run), tensor_(tensor), next_(next), axis_(axis), capacity_(tensor.Get().sizes[axis]) {}

  Run::Room MakeRoom() const {
    const Expr rows = run_.function().Emit(next_.dim(axis_));
    run_.function().BytesOf(next_);  // Which fails if it is too large.
    run_.function().code().If(rows > capacity_.Get(), [&] { MoveTo(2 * rows); });
    return {tensor_.Get().address, capacity_.Get()};
  }

  void EndTrip() const { tensor_.Resize(axis_, run_.function().Emit(next_.dim(axis_))); }

  void MakeDense() const {
    const Expr rows = tensor_.Get().sizes[axis_];
    run_.function().code().If(rows < capacity_.Get(), [&] { MoveTo(rows); });
  }

 private:
  void MoveTo(Expr capacity) const {
    ir::Builder& code = run_.function().code();
    const auto [from, sizes] = tensor_.Get();
    Expr blocks = code.Int(1), row_bytes = code.Int(BytesOf(next_.element_type()));
    for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
      if (axis < axis_) blocks = blocks * sizes[axis];
      if (axis > axis_) row_bytes = row_bytes * sizes[axis];
    }
    const Expr to = run_.Allocate(blocks * capacity * row_bytes);
    code.For(blocks, [&](Expr block) {
      run_.Copy(Advance(to, block * capacity * row_bytes),
                Advance(from, block * capacity_.Get() * row_bytes), sizes[axis_] * row_bytes);
    });
    tensor_.Set({to, sizes});
    capacity_.Set(capacity);
  }

  Run& run_;
  TensorVariable tensor_;
  Value next_;
  int64_t axis_;
  Variable capacity_;
};

// A Loop's output that has one entry for each trip.
class Stack {
 public:
  Stack(Run& run, Value entry)
      : run_(run),
        entry_(entry),
        tensor_(run, Joined({Dim(0)}, entry.shape())),
        capacity_(run.function().code().Int(0)) {
    tensor_.Set({run.Allocate(capacity_.Get()), tensor_.Get().sizes});
  }

  void Push() const {
    HostFunction& function = run_.function();
    const auto [address, sizes] = tensor_.Get();
    const std::vector<Expr> shape = function.Emit(entry_.shape());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      function.FailIf(Both(sizes[0] > 0, !Equal(sizes[axis + 1], shape[axis])),
                      "a scan output of a Loop changes its shape between trips");
    }
    const Expr bytes = function.BytesOf(entry_);
    const Expr used = sizes[0] * bytes;
    function.code().If(Equal(sizes[0], capacity_.Get()), [&] {
      capacity_.Set(sizes[0] * 2 + 1);
      const Expr larger = run_.Allocate(capacity_.Get() * bytes);
      run_.Copy(larger, address, used);
      tensor_.Set({larger, Joined({sizes[0]}, shape)});
    });
    run_.Copy(Advance(tensor_.Get().address, used), run_.AddressOf(entry_), bytes);
    tensor_.Resize(0, sizes[0] + 1);
  }

  const TensorVariable& tensor() const { return tensor_; }

 private:
  Run& run_;
  Value entry_;
  TensorVariable tensor_;
  Variable capacity_;  // In entries.
};

}  // namespace

void WriteIf(Run& run, const Command& command) {
  const Node node = command.node;
  std::vector<TensorVariable> results;
  for (Value output : command.bodies[0].graph.outputs()) results.emplace_back(run, output.shape());
  const auto write = [&](const Block& branch) {
    run.WriteBlock(branch, branch.graph.facts(), [&] {
      const std::vector<Value> outputs = branch.graph.outputs();
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (!run.schedule().returned_by_branches.contains(node.output(i))) {
          results[i].Set(TensorVariable::CopyOf(run, outputs[i]));
          continue;
        }
        run.Return(outputs[i], run.schedule().output_numbers.at(node.output(i)));
        results[i].Set({run.function().code().Null(), run.function().Emit(outputs[i].shape())});
      }
    });
  };
  run.function().code().If(
      ReadScalar(run, node.input(0)), [&] { write(command.bodies[0]); },
      [&] { write(command.bodies[1]); });
  for (size_t i = 0; i < results.size(); ++i) results[i].StandFor(node.output(i));
}

// Loop(trips, go on, carried...) -> (carried..., stacked...)
// body(trip, go on, carried...) -> (go on, carried..., stacked...)
void WriteLoop(Run& run, const Command& command) {
  const Node node = command.node;
  ir::Builder& code = run.function().code();
  const Graph body = node.body();
  const std::vector<Value> inputs = body.inputs();
  const std::vector<Value> outputs = body.outputs();
  std::vector<TensorVariable> carried;
  for (size_t i = 2; i < inputs.size(); ++i) {
    carried.emplace_back(run, node.input(i).shape())
        .Set(TensorVariable::CopyOf(run, node.input(i)));
  }
  std::map<size_t, Growth> growing;
  for (size_t i = 0; i < carried.size(); ++i) {
    const auto& extensions = run.schedule().storage.extensions;
    const auto own = extensions.find(outputs[1 + i]);
    if (own == extensions.end()) continue;
    const Growth& growth =
        growing.try_emplace(i, run, carried[i], own->first, own->second.axis).first->second;
    run.Carry(own->first, [growth] { return growth.MakeRoom(); });
  }
  std::vector<Stack> stacks;
  for (size_t i = 1 + carried.size(); i < outputs.size(); ++i) stacks.emplace_back(run, outputs[i]);

  const Expr trips = node.input(0) ? ReadScalar(run, node.input(0))
                                   : code.Int(std::numeric_limits<int64_t>::max());
  const Variable trip(code.Int(0));
  const Variable go_on(ToStored(
      node.input(1) ? ReadScalar(run, node.input(1)) : code.Int(1, Scalar::kBool), Scalar::kBool));

  const auto take_outputs = [&] {
    // An output may be an input, so all are read before any is replaced.
    const Expr again = ReadScalar(run, outputs[0]);
    for (const Stack& stack : stacks) stack.Push();
    std::vector<TensorVariable::Snapshot> next(carried.size());
    for (size_t i = 0; i < next.size(); ++i) {
      if (!growing.contains(i)) next[i] = TensorVariable::CopyOf(run, outputs[1 + i]);
    }
    for (size_t i = 0; i < next.size(); ++i)
      growing.contains(i) ? growing.at(i).EndTrip() : carried[i].Set(next[i]);
    go_on.Set(ToStored(again, Scalar::kBool));
    trip.Set(trip.Get() + 1);
  };
  code.While([&] { return Both(trip.Get() < trips, FromStored(go_on.Get(), Scalar::kBool)); },
             [&] {
               run.PlaceLocal(inputs[0], trip.address());
               run.PlaceLocal(inputs[1], go_on.address());
               for (size_t i = 0; i < carried.size(); ++i) carried[i].StandFor(inputs[2 + i]);
               run.WriteTrip(command.bodies[0], trip.Get(), take_outputs);
             });

  for (const auto& [number, growth] : growing) growth.MakeDense();
  size_t output = 0;
  for (const TensorVariable& tensor : carried) tensor.StandFor(node.output(output++));
  for (const Stack& stack : stacks) stack.tensor().StandFor(node.output(output++));
}

}  // namespace smelt::kit
