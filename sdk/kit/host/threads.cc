#include "smelt/kit/host/threads.h"

#include <cstddef>
#include <functional>
#include <utility>

#include "smelt/module.h"

namespace smelt::kit {
namespace {

using ir::Expr;
using ir::Scalar;

// Below this many flops and bytes, about two microseconds, other threads cost more than they give.
constexpr int64_t kWorthSharing = 100'000;

// Where a Loop reads more than its cache holds, what it read last is all that is left there. So
// every other trip starts with that.
constexpr int64_t kBytesWorthTurning = 256 << 10;

// The words of one call in a list. A null kernel ends the list.
enum Word { kKernel, kTasks, kStep, kFlops, kBytes, kClosureWords, kClosure };

class Entry {
 public:
  explicit Entry(Expr address) : address_(address) {}

  Expr kernel() const { return address_.builder().Load(Scalar::kPointer, address_); }
  Expr closure() const { return WordAt(address_, kClosure); }
  Expr operator[](Word word) const {
    return address_.builder().Load(Scalar::kI64, WordAt(address_, word));
  }
  Expr work() const { return (*this)[kFlops] + (*this)[kBytes]; }

 private:
  Expr address_;
};

void ForEachEntry(Expr list, const std::function<void(const Entry&)>& body) {
  ir::Builder& code = list.builder();
  const ir::Variable next(list);
  code.While([&] { return !Equal(Entry(next.Get()).kernel(), code.Null()); },
             [&] {
               const Entry entry(next.Get());
               body(entry);
               next.Set(Advance(entry.closure(), entry[kClosureWords] * 8));
             });
}

Expr Field(Expr run, size_t offset) {
  return run.builder().Load(Scalar::kPointer, Advance(run, offset));
}

void MarkStep(Expr run, Expr step, Expr flops, Expr bytes) {
  const Expr mark = Field(run, offsetof(SmeltRun, begin_step));
  run.builder().If(!Equal(mark, run.builder().Null()),
                   [&] { run.builder().Call({}, mark, {run, step, flops, bytes}); });
}

// A SmeltTasks whose closure is a list, and whose tasks are those of one call after another.
std::unique_ptr<ir::Function> SideBySide() {
  ir::Builder code({}, {Scalar::kPointer, Scalar::kI64, Scalar::kI64, Scalar::kPointer});
  const Expr scratch = code.Parameter(3);
  const Expr last_kernel = WordAt(scratch, 1);  // By its first task.
  const ir::Variable passed(code.Int(0));
  ForEachEntry(code.Parameter(0), [&](const Entry& entry) {
    const Expr first = passed.Get();
    const Expr begin = Max(code.Parameter(1) - first, 0);
    const Expr end = Min(code.Parameter(2) - first, entry[kTasks]);
    code.If(begin < end, [&] {
      // What one kernel has noted in the scratch memory means nothing to another.
      code.If(!Equal(code.Load(Scalar::kI64, last_kernel), first), [&] {
        code.Store(code.Int(0), scratch);
        code.Store(first, last_kernel);
      });
      code.Call({}, entry.kernel(), {entry.closure(), begin, end, scratch});
    });
    passed.Set(first + entry[kTasks]);
  });
  return code.Finish();
}

// launch(run, list, trip). A profile times each call alone.
std::unique_ptr<ir::Function> LaunchList() {
  ir::Builder code({}, {Scalar::kPointer, Scalar::kPointer, Scalar::kI64});
  const Expr run = code.Parameter(0);
  const Expr list = code.Parameter(1);
  const auto share = [&](Expr kernel, Expr closure, Expr tasks, Expr work) {
    code.If(
        Both(tasks > 1, work > kWorthSharing),
        [&] {
          code.Call({}, Field(run, offsetof(SmeltRun, parallel_for)),
                    {run, kernel, closure, tasks});
        },
        [&] {
          const Expr scratch = Field(run, offsetof(SmeltRun, scratch));
          code.Store(code.Int(0), scratch);
          code.If(tasks > 0,
                  [&] { code.Call({}, kernel, {closure, code.Int(0), tasks, scratch}); });
        });
  };
  const auto backwards = [&](Expr tasks) {
    const Expr scratch = Field(run, offsetof(SmeltRun, scratch));
    code.Store(code.Int(0), scratch);
    code.For(tasks, [&](Expr done) {
      code.Call({}, code.AddressOf("side_by_side"),
                {list, tasks - done - 1, tasks - done, scratch});
    });
  };
  const auto together = [&] {
    const ir::Variable tasks(code.Int(0));
    const ir::Variable work(code.Int(0));
    const ir::Variable bytes(code.Int(0));
    ForEachEntry(list, [&](const Entry& entry) {
      tasks.Set(tasks.Get() + entry[kTasks]);
      work.Set(work.Get() + entry.work());
      bytes.Set(bytes.Get() + entry[kBytes]);
    });
    const Expr threads = code.Load(Scalar::kI64, Advance(run, offsetof(SmeltRun, threads)));
    const Expr mostly_reads = bytes.Get() > Max(work.Get() / 4, kBytesWorthTurning);
    code.If(
        Equal(code.Parameter(2) & 1, 1) & Equal(threads, 1) & mostly_reads,
        [&] { backwards(tasks.Get()); },
        [&] { share(code.AddressOf("side_by_side"), list, tasks.Get(), work.Get()); });
  };
  const auto one_by_one = [&] {
    ForEachEntry(list, [&](const Entry& entry) {
      code.If(entry[kStep] >= 0,
              [&] { MarkStep(run, entry[kStep], entry[kFlops], entry[kBytes]); });
      share(entry.kernel(), entry.closure(), entry[kTasks], entry.work());
    });
  };
  code.If(Equal(Field(run, offsetof(SmeltRun, begin_step)), code.Null()), together, one_by_one);
  return code.Finish();
}

}  // namespace

Threads::Threads(Library& library) : library_(library) {
  library.AddAs(SideBySide(), "side_by_side");
  library.AddAs(LaunchList(), "launch");
}

std::string Threads::AddKernel(const std::string& kind, std::unique_ptr<ir::Function> kernel) {
  return library_.Add(std::move(kernel), kind);
}

void Threads::Launch(HostFunction& run, Plan& plan, const Call& call) {
  ir::Builder& code = run.code();
  if (plan.Knows({call.scratch_bytes})) {
    plan.NeedScratch(call.scratch_bytes);
  } else {
    const Expr grow = RunField(run, Scalar::kPointer, offsetof(SmeltRun, grow_scratch));
    const Expr scratch =
        code.Call(Scalar::kPointer, grow, {code.Parameter(0), run.Emit(call.scratch_bytes)});
    run.FailIf(Equal(scratch, code.Null()), kOutOfMemory);
  }
  trip_ = call.trip.present() ? call.trip : code.Int(0);
  waiting_.insert(waiting_.end(), {code.AddressOf(call.kernel), call.tasks, call.step, call.flops,
                                   call.bytes, code.Int(std::ssize(call.closure))});
  waiting_.insert(waiting_.end(), call.closure.begin(), call.closure.end());
}

void Threads::Flush(HostFunction& run) {
  if (waiting_.empty()) return;
  ir::Builder& code = run.code();
  waiting_.push_back(code.Null());
  code.Call({}, code.AddressOf("launch"),
            {code.Parameter(0), run.Spill(std::exchange(waiting_, {})), trip_});
}

void Threads::BeginStep(HostFunction& run, int64_t step) {
  ir::Builder& code = run.code();
  MarkStep(code.Parameter(0), code.Int(step), code.Int(0), code.Int(0));
}

Expr Threads::FaultSlot(HostFunction& run) {
  fault_ = ir::Variable(run.code().Int(0)).address();
  return fault_;
}

void Threads::CheckFault(HostFunction& run, const Faults& faults) {
  const Expr raised = run.code().Load(Scalar::kI64, fault_);
  for (const auto& [fault, message] : faults) {
    run.FailIf(Equal(raised, static_cast<int64_t>(fault)), message);
  }
}

void Threads::Copy(HostFunction& run, Expr to, Expr from, Expr bytes) {
  run.code().Call(Scalar::kPointer, run.code().AddressOf("memcpy"), {to, from, bytes});
}

}  // namespace smelt::kit
