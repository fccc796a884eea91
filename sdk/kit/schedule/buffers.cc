// buffers: gives each result its memory, from its command to the end of the wave of its last use,
// and packs the arena.

#include <algorithm>
#include <limits>
#include <unordered_set>

#include "smelt/kit/ir/arithmetic.h"
#include "smelt/kit/schedule/passes.h"
#include "smelt/module.h"

namespace smelt::kit {
namespace {

using Memory = Buffer::Memory;

class Assigner {
 public:
  explicit Assigner(Schedule& schedule) : schedule_(schedule) {}

  void Assign(Block& block) {
    for (Wave& wave : block.waves) {
      for (Command& command : wave.commands) Assign(command);
      for (const Command& command : wave.commands) Release(command.last_uses, wave.released);
    }
    Release(block.last_uses, block.released);
  }

 private:
  void Assign(Command& command) {
    for (Block& body : command.bodies) Assign(body);
    if (command.overwritten) {
      schedule_.buffer_of[command.node.output()] = schedule_.buffer_of.at(command.overwritten);
      owners_.erase(command.overwritten);
      owners_.insert(command.node.output());
    }
    if (command.is_step() || command.kind == Class::kForeign || !command.bodies.empty()) {
      for (Value result : command.node.outputs()) {
        const bool lies_in_an_input = schedule_.HostOf(result).is_graph_input();
        if (result && !lies_in_an_input && !schedule_.returned_by_branches.contains(result))
          BufferFor(result, command);
      }
    }
    command.typical_live_bytes = live_bytes_;
  }

  BufferId BufferFor(Value value, Command& command) {
    if (const auto known = schedule_.buffer_of.find(value); known != schedule_.buffer_of.end())
      return known->second;
    const Value host = schedule_.HostOf(value);
    const BufferId id = host ? BufferFor(host, command) : Allocate(value, command);
    return schedule_.buffer_of[value] = id;
  }

  BufferId Allocate(Value value, Command& command) {
    Buffer& buffer = schedule_.buffers.emplace_back(schedule_.MemoryFor(value), value);
    if (buffer.memory == Memory::kOutput) {
      buffer.number = schedule_.output_numbers.at(value);
    } else if (buffer.memory != Memory::kCarried) {
      owners_.insert(value);
    }
    if (buffer.memory == Memory::kArena) {
      const int64_t bytes = std::max<int64_t>(1, schedule_.input_sizes.TypicalBytes(value));
      buffer.number = std::ssize(schedule_.lifetimes);
      schedule_.lifetimes.push_back({.first = buffer.number,
                                     .last = std::numeric_limits<int64_t>::max(),
                                     .typical_bytes = ir::RoundUp(bytes, SMELT_MODULE_ALIGNMENT)});
      live_bytes_ += schedule_.lifetimes.back().typical_bytes;
    }
    return command.allocated.emplace_back(schedule_.buffers.size() - 1);
  }

  void Release(const std::vector<Value>& dead, std::vector<BufferId>& released) {
    for (Value value : dead) {
      if (owners_.erase(value) == 0) continue;
      const Buffer& buffer =
          schedule_.buffers[released.emplace_back(schedule_.buffer_of.at(value))];
      if (buffer.memory != Memory::kArena) continue;
      Lifetime& lifetime = schedule_.lifetimes[buffer.number];
      lifetime.last = std::ssize(schedule_.lifetimes) - 1;
      live_bytes_ -= lifetime.typical_bytes;
    }
  }

  Schedule& schedule_;
  std::unordered_set<Value> owners_;  // The values whose end is their buffer's.
  int64_t live_bytes_ = 0;
};

}  // namespace

int64_t AssignBuffers(Schedule& schedule) {
  Assigner(schedule).Assign(schedule.main);
  schedule.arena = PackArena(schedule.lifetimes);
  return std::ssize(schedule.buffers);
}

}  // namespace smelt::kit
