#include "plugins/cuda/compiler/gpu_device.h"

#include <cstddef>
#include <utility>

#include "plugins/cuda/module/calls.h"

namespace smelt::cuda {
namespace {

using ir::Expr;
using ir::Scalar;
using kit::HostFunction;
using kit::Joined;

Expr Member(HostFunction& run, size_t offset) {
  const Expr calls = RunField(run, Scalar::kPointer, offsetof(SmeltRun, state));
  return run.code().Argument(Scalar::kPointer, Advance(calls, offset));
}

Expr CallModule(HostFunction& run, Scalar result, size_t offset,
                const std::vector<Expr>& arguments) {
  return run.code().Call(result, Member(run, offset), Joined({run.code().Parameter(0)}, arguments));
}

}  // namespace

std::string GpuDevice::AddKernel(const std::string& kind, std::unique_ptr<ir::Function> kernel) {
  if (kernel) return kernels_.Add(std::move(kernel), kind);
  routines_.insert(kind);
  return kind;
}

void GpuDevice::Launch(HostFunction& run, kit::Plan&, const Call& call) {
  ir::Builder& code = run.code();
  const std::string name(call.kernel);
  if (!Surely(LessEqual(call.scratch_bytes, kSharedBytes))) may_outgrow_.insert(name);
  // LibraryStep puts a kernel behind each routine.
  const bool is_standby = std::exchange(follows_routine_, routines_.contains(name));
  const std::vector<Expr> words = {code.String(call.kernel),
                                   call.tasks,
                                   run.Emit(call.scratch_bytes),
                                   call.step,
                                   call.flops,
                                   call.bytes,
                                   code.Int(is_standby ? 1 : 0),
                                   code.Int(std::ssize(call.closure))};
  CallModule(run, Scalar::kVoid, offsetof(Calls, launch), {run.Spill(Joined(words, call.closure))});
}

Expr GpuDevice::FaultSlot(HostFunction& run) {
  return kit::WordAt(Member(run, offsetof(Calls, faults)), std::ssize(faults_));
}

Expr GpuDevice::ToHost(HostFunction& run, Expr address, int64_t bytes) {
  const Expr local = run.code().Local(bytes);
  const Expr status = CallModule(run, Scalar::kI64, offsetof(Calls, to_host),
                                 {local, address, run.code().Int(bytes)});
  run.FailIf(!Equal(status, 0), "the GPU failed");
  return local;
}

Expr GpuDevice::ToDevice(HostFunction& run, Expr local, int64_t bytes) {
  return CallModule(run, Scalar::kPointer, offsetof(Calls, to_device),
                    {local, run.code().Int(bytes)});
}

void GpuDevice::Copy(HostFunction& run, Expr to, Expr from, Expr bytes) {
  CallModule(run, Scalar::kVoid, offsetof(Calls, copy), {to, from, bytes});
}

}  // namespace smelt::cuda
