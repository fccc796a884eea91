// A Reshape that could not join a kernel shares its operand's memory, if both are row-major:
//
//   a = TopK(x)   y = Reshape(a)   =>   a is computed straight into y
//   a = Reshape(x), of an input    =>   a is read from x
//
// So does a scatter into a tensor that nothing else reads.

#include <algorithm>
#include <array>

#include "smelt/kit/schedule/passes.h"

namespace smelt::kit {
namespace {

bool MayShare(Value a, Value b, const Schedule& schedule) {
  return std::ranges::all_of(std::array{a, b}, [&](Value value) {
    return !schedule.HostOf(value) && !schedule.storage.extensions.contains(value) &&
           schedule.input_sizes.Decide(value.shape());
  });
}

bool DiesIn(const Command& command, Value made_by_a_step) {
  return std::ranges::count(command.last_uses, made_by_a_step) > 0 &&
         IsStep(ClassOf(made_by_a_step.producer()));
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
  if (!region.IsDense(inside, RowMajor(source.rank())) || !MayShare(source, result, schedule) ||
      region.WantedLayout().value_or(row_major) != row_major) {
    return false;
  }
  if (source.is_graph_input() && !command.node.graph().owner() && !result.is_graph_output() &&
      !IsExtended(source, schedule)) {
    schedule.aliases[result] = source;
  } else if (DiesIn(command, source)) {
    schedule.aliases[source] = result;
  } else {
    return false;
  }
  schedule.storage.layouts[result] = row_major;
  return true;
}

bool AliasIfUpdate(const Command& command, Schedule& schedule) {
  const Value source = command.node.input(0);
  const Value result = command.node.output();
  return PrimitiveOf(command.node).starts_with_a_copy && source.has_one_use() &&
         DiesIn(command, source) && MayShare(source, result, schedule) &&
         schedule.aliases.emplace(source, result).second;
}

}  // namespace smelt::kit
