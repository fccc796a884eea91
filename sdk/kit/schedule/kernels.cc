// kernels: has the backend's templates write each step, which settles the layout of its result.

#include <algorithm>
#include <stdexcept>

#include "smelt/kit/schedule/passes.h"

namespace smelt::kit {
namespace {

// Each message names the nodes that can raise its fault.
Faults FaultsOf(const Region& region) {
  Faults faults;
  for (Node node : region.nodes()) {
    const Fault fault = PrimitiveOf(node).fault;
    const bool divides = fault == Fault::kDivisionByZero;
    if (fault == Fault::kNone || (divides && IsFloat(node.output().element_type()))) continue;
    const char* what =
        divides ? "an integer is divided by zero in " : "an index is out of range in ";
    std::string& message = faults[fault];
    message += (message.empty() ? what : " or ") + node.op();
    if (!node.name().empty()) message += " \"" + std::string(node.name()) + "\"";
  }
  return faults;
}

// The first view into a Concat settles its layout. An operand that cannot follow stays on its own.
Step StepFor(const Region& region, const Templates& templates, Storage& storage) {
  const Value result = region.node().output();
  const Value destination = region.Destination();
  if (destination != result && !OnlyRegionsUse(destination)) {
    storage.layouts[destination] = RowMajor(destination.rank());
  }
  Step step = templates(region);
  if (!result) return step;
  const Layout layout = step.layout.empty() ? RowMajor(result.rank()) : step.layout;
  if (storage.layouts.try_emplace(destination, layout).first->second != layout) {
    if (storage.views.erase(result) == 0) throw std::logic_error("a settled layout was ignored");
    return StepFor(region, templates, storage);
  }
  for (size_t i = 0; i < region.results().size(); ++i)
    storage.layouts[region.node().output(i)] = layout;
  return step;
}

}  // namespace

int64_t WriteKernels(Schedule& schedule, const Templates& templates, const KernelSink& keep,
                     bool may_alias) {
  int64_t launches = 0;
  ForEachCommand(schedule.main, [&](Command& command) {
    if (!command.is_step() || (may_alias && AliasIfReshape(command, schedule))) return;
    const Region region(command.node, schedule.storage);
    command.step = StepFor(region, templates, schedule.storage);
    if (may_alias && AliasIfUpdate(command, schedule))
      command.step.launches.erase(command.step.launches.begin());
    if (!command.step.launches.empty()) command.bytes = region.Bytes();
    const auto hand_over = [&](Launch& launch) {
      if (launch.may_fault()) command.faults = FaultsOf(region);
      command.kernels.push_back(keep(command.step.kind, launch));
      ++launches;
    };
    for (Launch& launch : command.step.launches) hand_over(launch);
    for (Variant& variant : command.step.variants) {
      for (Launch& launch : variant.launches) {
        hand_over(launch);
        std::erase_if(command.step.launches.at(0).overwritable, [&](Value operand) {
          return command.step.has_phases() || std::ranges::count(launch.overwritable, operand) == 0;
        });
      }
    }
  });
  return launches;
}

}  // namespace smelt::kit
