// How the host program reaches a backend's kernels, and the memory that they work on.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "smelt/kit/host/host_function.h"
#include "smelt/kit/host/plan.h"
#include "smelt/kit/kernel/launch.h"

namespace smelt::kit {

inline constexpr const char* kOutOfMemory = "out of memory";

// A method that takes `run`, the function of that name, adds to it.
class Device {
 public:
  static constexpr int64_t kNoStep = -1;

  struct Call {
    std::string kernel;
    Dim scratch_bytes;
    std::vector<ir::Expr> closure;
    ir::Expr tasks;
    ir::Expr step;  // Of the profile, if this call begins one; or else kNoStep.
    ir::Expr flops;
    ir::Expr bytes;
    ir::Expr trip;  // Of the innermost Loop around it, if there is one.
  };

  virtual ~Device() = default;

  // Returns the name to launch it by. Without a kernel, `kind` names a routine that the device has.
  virtual std::string AddKernel(const std::string& kind, std::unique_ptr<ir::Function> kernel) = 0;

  // Calls may wait until Flush(), and then run in any order.
  virtual void Launch(HostFunction& run, Plan& plan, const Call& call) = 0;
  virtual void Flush(HostFunction& run) = 0;
  // In the profile, for a step that is no launch. kNoStep ends the last one.
  virtual void BeginStep(HostFunction& run, int64_t step) = 0;

  // Where the next kernel stores a Fault; and after it, makes the run fail now or at its end.
  virtual ir::Expr FaultSlot(HostFunction& run) = 0;
  virtual void CheckFault(HostFunction& run, const Faults& faults) = 0;

  // The address of the same bytes, for the other side. `local` is one of the function's own.
  virtual ir::Expr ToHost(HostFunction& run, ir::Expr address, int64_t bytes) = 0;
  virtual ir::Expr ToDevice(HostFunction& run, ir::Expr local, int64_t bytes) = 0;

  virtual void Copy(HostFunction& run, ir::Expr to, ir::Expr from, ir::Expr bytes) = 0;
};

// A member of the SmeltRun that the function "run" is given, unless it changes during the call.
inline ir::Expr RunField(HostFunction& run, ir::Scalar scalar, size_t offset) {
  return run.code().Argument(scalar, Advance(run.code().Parameter(0), offset));
}

}  // namespace smelt::kit
