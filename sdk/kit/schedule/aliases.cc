// A Reshape that could not join a kernel shares its operand's memory, if both are row-major:
//
//   a = TopK(x)   y = Reshape(a)   =>   a is computed straight into y
//   a = Reshape(x), of an input    =>   a is read from x

#include <algorithm>

#include "smelt/kit/schedule/passes.h"

namespace smelt::kit {
namespace {

bool HasOwnMemory(Value value, const Schedule& schedule) {
  return !schedule.HostOf(value) && !schedule.storage.extensions.contains(value);
}

// Rows may be written into such an input while it is still read.
bool IsExtended(Value input, const Schedule& schedule) {
  return std::ranges::any_of(schedule.storage.extensions,
                             [&](const auto& extension) { return extension.second.past == input; });
}

}  // namespace

bool AliasIfReshape(const Command& command, Schedule& schedule) {
  const Region region(command.node, schedule.storage);
  if (region.NodesOf({Class::kReshape}).size() != region.nodes().size()) return false;
  const Value inside = region.nodes()[0].input(0);
  const Value source = region.Outside(inside);
  const Value result = command.node.output();
  const Layout row_major = RowMajor(result.rank());
  if (!region.IsDense(inside, RowMajor(source.rank())) || !HasOwnMemory(source, schedule) ||
      !HasOwnMemory(result, schedule) || region.WantedLayout().value_or(row_major) != row_major ||
      !schedule.input_sizes.Decide(Joined(source.shape(), result.shape()))) {
    return false;
  }
  if (source.is_graph_input() && !command.node.graph().owner() && !result.is_graph_output() &&
      !IsExtended(source, schedule)) {
    schedule.aliases[result] = source;
  } else if (std::ranges::count(command.last_uses, source) > 0 &&
             IsStep(ClassOf(source.producer()))) {
    schedule.aliases[source] = result;
  } else {
    return false;
  }
  schedule.storage.layouts[result] = row_major;
  return true;
}

}  // namespace smelt::kit
