// in-place: lets a step's result take the buffer of an operand that dies there.
//
//   c = Add(a, b), with a dead   =>   a = Add(a, b)
//
// The kernel says which operands it reads only where it is about to write.

#include <algorithm>
#include <unordered_set>

#include "smelt/kit/schedule/passes.h"

namespace smelt::kit {
namespace {

class Overwriter {
 public:
  explicit Overwriter(const Schedule& schedule) : schedule_(schedule) {
    for (const auto& [value, view] : schedule.storage.views) wholes_.insert(view.whole);
    for (const auto& [value, host] : schedule.aliases) wholes_.insert(host);
  }

  // `read` is what the steps beside it read.
  Value OperandFor(const Command& command, const std::unordered_set<Value>& read) const {
    const Value result = command.node.output();
    if (command.step.launches.size() != 1 || schedule_.output_numbers.contains(result) ||
        schedule_.storage.extensions.contains(result) || schedule_.HostOf(result) ||
        wholes_.contains(result)) {
      return {};
    }
    for (Value operand : command.step.launches[0].overwritable) {
      if (std::ranges::count(command.last_uses, operand) > 0 && !read.contains(operand) &&
          HasOwnPlaceInArena(operand) && BytesOf(operand) == BytesOf(result) &&
          BytesOf(operand.element_type()) == BytesOf(result.element_type())) {
        return operand;
      }
    }
    return {};
  }

 private:
  bool HasOwnPlaceInArena(Value value) const {
    const Class kind = ClassOf(value.producer());
    return (IsStep(kind) || kind == Class::kForeign) && !schedule_.HostOf(value) &&
           schedule_.MemoryFor(value) == Buffer::Memory::kArena;
  }

  const Schedule& schedule_;
  std::unordered_set<Value> wholes_;
};

}  // namespace

int64_t OverwriteOperands(Schedule& schedule) {
  const Overwriter overwriter(schedule);
  int64_t count = 0;
  ForEachBlock(schedule.main, [&](Block& block) {
    for (Wave& wave : block.waves) {
      std::unordered_set<Value> read;
      for (Command& command : wave.commands) {
        if (command.step.launches.empty()) continue;
        command.overwritten = overwriter.OperandFor(command, read);
        if (command.overwritten) ++count;
        for (Value operand : command.node.inputs()) read.insert(operand);
      }
    }
  });
  return count;
}

}  // namespace smelt::kit
