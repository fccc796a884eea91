// Plays a schedule through, and keeps track of what each buffer holds. It trusts nothing that the
// passes have worked out, such as last uses and lifetimes.

#include <algorithm>
#include <set>
#include <stdexcept>
#include <string>
#include <unordered_set>

#include "smelt/kit/schedule/schedule.h"

namespace smelt::kit {
namespace {

using Memory = Buffer::Memory;

class Verifier {
 public:
  explicit Verifier(const Schedule& schedule)
      : schedule_(schedule), contents_(schedule.buffers.size()), apart_(schedule.lifetimes.size()) {
    for (const auto& [buffer, below] : schedule.arena.placements) {
      for (size_t other : below) apart_[std::max(buffer, other)].insert(std::min(buffer, other));
    }
  }

  void Play(const Block& block) {
    const std::set<BufferId> before = live_;
    for (const Wave& wave : block.waves) {
      CheckIndependent(wave);
      for (const Command& command : wave.commands) Play(command);
      Release(wave.released);
    }
    for (Value output : block.graph.outputs()) Read(output);
    Release(block.released);
    if (live_ != before)
      throw std::logic_error("the schedule releases a buffer in another block than its own");
  }

 private:
  static void Require(bool holds, Value value, const char* fault) {
    if (!holds)
      throw std::logic_error("in the schedule, \"" + std::string(value.name()) + "\" " + fault);
  }

  // The value whose memory it shares.
  Value WholeOf(Value value) const {
    const Value host = schedule_.HostOf(value);
    return host ? WholeOf(host) : value;
  }

  static void CheckIndependent(const Wave& wave) {
    std::unordered_set<Value> read;
    std::unordered_set<Value> changed;
    for (const Command& command : wave.commands) {
      if (command.kind == Class::kSizes) continue;
      const bool launches = !command.step.launches.empty();
      Require(command.is_step() || wave.commands.size() == 1, command.node.output(),
              "is not computed by a step, yet beside one");
      Require(!command.overwritten || !read.contains(command.overwritten), command.overwritten,
              "is overwritten while it is read");
      for (Value operand : launches ? command.node.inputs() : std::vector<Value>()) {
        Require(!changed.contains(operand), operand, "is read while it is written");
        read.insert(operand);
      }
      for (Value result : Joined(command.node.outputs(), {command.overwritten})) {
        if (result) changed.insert(result);
      }
    }
  }

  void Play(const Command& command) {
    if (command.kind != Class::kSizes) {
      for (Value operand : OperandsOf(command.node)) Read(operand);
    }
    for (const Block& body : command.bodies) Play(body);
    for (BufferId id : command.allocated) Allocate(id);
    for (Value result : command.node.outputs()) {
      const auto buffer = schedule_.buffer_of.find(result);
      if (buffer == schedule_.buffer_of.end()) {
        Require(!result || !command.is_step() || WholeOf(result).is_graph_input(), result,
                "has no buffer");
        continue;
      }
      Value& content = contents_[buffer->second];
      Require(content && (content == WholeOf(result) || content == command.overwritten), result,
              "is written to a buffer that is not its own");
      content = WholeOf(result);
    }
  }

  void Read(Value value) const {
    const auto buffer = schedule_.buffer_of.find(value);
    Require(buffer == schedule_.buffer_of.end() || contents_[buffer->second] == WholeOf(value),
            value, "is read when its buffer does not hold it");
  }

  void Allocate(BufferId id) {
    const Buffer& buffer = schedule_.buffers[id];
    contents_[id] = buffer.first_value;
    if (buffer.memory == Memory::kOutput || buffer.memory == Memory::kCarried) return;
    for (BufferId other : live_) {
      const Buffer& earlier = schedule_.buffers[other];
      Require(buffer.memory != Memory::kArena || earlier.memory != Memory::kArena ||
                  apart_[buffer.number].contains(earlier.number),
              buffer.first_value, "may overlap a live buffer");
    }
    live_.insert(id);
  }

  void Release(const std::vector<BufferId>& ids) {
    for (BufferId id : ids) {
      Require(live_.erase(id) == 1, schedule_.buffers[id].first_value, "is released twice");
      contents_[id] = {};
    }
  }

  const Schedule& schedule_;
  std::vector<Value> contents_;
  std::set<BufferId> live_;
  // For each of the arena's buffers, the earlier ones that it lies above or below.
  std::vector<std::unordered_set<size_t>> apart_;
};

}  // namespace

void Verify(const Schedule& schedule) { Verifier(schedule).Play(schedule.main); }

}  // namespace smelt::kit
