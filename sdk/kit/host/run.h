// Spells a schedule out as a module's function "run". Private to the host program; see program.h.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "smelt/kit/host/device.h"
#include "smelt/kit/host/host_function.h"
#include "smelt/kit/host/plan.h"
#include "smelt/kit/host/weights.h"
#include "smelt/kit/schedule/schedule.h"

namespace smelt::kit {

class Run {
 public:
  Run(const Schedule& schedule, Plan& plan, Device& device, Weights& weights, BundleWriter& bundle);

  std::unique_ptr<ir::Function> Write();

  int64_t kernels() const { return std::ssize(kernels_); }
  const std::map<std::string, int64_t>& steps_by_kind() const { return steps_by_kind_; }

  // The rest is for control_flow.cc.

  HostFunction& function() { return function_; }

  // Runs its commands, calls `take_outputs`, and releases their buffers.
  void WriteBlock(const Block& block, std::vector<Fact> facts,
                  const std::function<void()>& take_outputs);

  // The same for the body of a Loop.
  void WriteTrip(const Block& body, ir::Expr trip, const std::function<void()>& take_outputs);

  ir::Expr AddressOf(Value value, const Packing& packing = {});

  // Says where a value lies, and so its buffer if it has one.
  void Place(Value value, ir::Expr address);
  // The same for a single element, which the function has in a local.
  void PlaceLocal(Value value, ir::Expr local);

  // An address at which the function itself can read a value of fixed size, or of one element.
  ir::Expr Readable(Value value);

  ir::Expr Allocate(ir::Expr bytes);
  void Release(ir::Expr address);
  void Copy(ir::Expr to, ir::Expr from, ir::Expr bytes);

  const Schedule& schedule() const { return schedule_; }
  // Makes the value output `number`, unless it was computed there.
  void Return(Value value, int64_t number);

  // Says what gives memory to an Extension that a Loop carries.
  struct Room {
    ir::Expr address;
    ir::Expr capacity;
  };
  void Carry(Value extension, std::function<Room()> grow) {
    carriers_[extension] = std::move(grow);
  }

 private:
  ir::Expr CallRuntime(ir::Scalar result, size_t offset, const std::vector<ir::Expr>& arguments);

  void PlaceInputs(Graph graph);
  void WriteCommand(const Command& command);
  int64_t AddStep(const std::string& kind, Node node);
  void CallPart(const Command& command);
  void CallKernel(const Command& command);
  void ReadSizes(Node node);
  void Draw(Node entropy);
  void WriteStep(const Command& command);
  void WriteVariant(const Command& command, const Variant& variant, size_t& kernel,
                    ir::Expr is_taken, ir::Expr number);
  void WriteLaunch(const Command& command, const Launch& launch, size_t kernel, ir::Expr has_work,
                   ir::Expr number);
  ir::Expr ValueOf(const Argument& argument, ir::Expr shares);
  ir::Expr StoreContents(Value value);
  ir::Expr AllocateOutput(Value value, int64_t index);
  Room ExtendInput(Value value, const Extension& extension, int64_t index);
  ir::Expr RowsToRead(int64_t index);
  ir::Expr RuntimeLacks(size_t offset);
  void AllocateBuffers(const Command& command);
  void ReleaseBuffers(const std::vector<BufferId>& buffers);

  const Schedule& schedule_;
  Plan& plan_;
  Device& device_;
  BundleWriter& bundle_;
  HostFunction function_;
  ir::Builder& code_;
  Weights& weights_;
  ir::Expr count_;
  ir::Expr workspace_;
  ir::Expr trip_;

  std::vector<ir::Expr> buffers_;
  std::unordered_map<Value, ir::Expr> addresses_;  // Of the values that have no buffer.
  std::unordered_map<Value, std::function<Room()>> carriers_;
  std::unordered_map<Value, ir::Expr> capacities_;
  std::unordered_set<std::string> kernels_;
  int64_t steps_ = 0;
  int64_t streams_ = 0;
  std::map<std::string, int64_t> steps_by_kind_;
};

void WriteIf(Run& run, const Command& command);
void WriteLoop(Run& run, const Command& command);

}  // namespace smelt::kit
