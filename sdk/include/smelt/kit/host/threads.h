// The device of a backend for the host's own processor: the runtime's threads. Kernels that wait
// together run as one parallel loop over all their tasks, so the threads meet once for all of them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "smelt/kit/host/device.h"
#include "smelt/kit/kernel/library.h"

namespace smelt::kit {

class Threads : public Device {
 public:
  explicit Threads(Library& library);

  std::string AddKernel(const std::string& kind, std::unique_ptr<ir::Function> kernel) override;
  void Launch(HostFunction& run, Plan& plan, const Call& call) override;
  void Flush(HostFunction& run) override;
  void BeginStep(HostFunction& run, int64_t step) override;
  ir::Expr FaultSlot(HostFunction& run) override;
  void CheckFault(HostFunction& run, const Faults& faults) override;
  ir::Expr ToHost(HostFunction&, ir::Expr address, int64_t) override { return address; }
  ir::Expr ToDevice(HostFunction&, ir::Expr local, int64_t) override { return local; }
  void Copy(HostFunction& run, ir::Expr to, ir::Expr from, ir::Expr bytes) override;

 private:
  Library& library_;
  std::vector<ir::Expr> waiting_;  // The words of a list of calls.
  ir::Expr fault_;
  ir::Expr trip_;
};

}  // namespace smelt::kit
