// A line for each command, which starts with "|" if it runs beside the one above:
//
//   a = matmul(x, u)  in y from 0 on axis 1  new output0
//   | b = conv(x, v)  layout 0 2 3 1  new arena0
//   c = loop(b)  over b
//   release arena0

#include <string>
#include <string_view>

#include "smelt/kit/schedule/schedule.h"

namespace smelt::kit {
namespace {

template <typename Item, typename Spell>
std::string Listed(const std::vector<Item>& items, std::string_view between, Spell spell) {
  std::string text;
  for (size_t i = 0; i < items.size(); ++i) (text += i == 0 ? "" : between) += spell(items[i]);
  return text;
}

class Printer {
 public:
  explicit Printer(const Schedule& schedule) : schedule_(schedule) {}

  std::string Print() && {
    Print(schedule_.main, "");
    for (const auto& [buffer, below] : schedule_.arena.placements) {
      text_ += ArenaName(buffer) + ": " +
               std::to_string(schedule_.lifetimes[buffer].typical_bytes) + " bytes" +
               (below.empty() ? "" : ", above " + Listed(below, " ", ArenaName)) + "\n";
    }
    return std::move(text_);
  }

 private:
  static std::string ArenaName(size_t number) { return "arena" + std::to_string(number); }

  // A value without a name gets a number that no other change to the graph moves.
  std::string Name(Value value) {
    if (!value) return "_";
    if (!value.name().empty()) return std::string(value.name());
    return "%" + std::to_string(numbers_.try_emplace(value, numbers_.size()).first->second);
  }

  std::string Names(const std::vector<Value>& values) {
    return Listed(values, ", ", [&](Value value) { return Name(value); });
  }

  std::string Names(const std::vector<BufferId>& ids) const {
    return Listed(ids, " ", [&](BufferId id) {
      const Buffer& buffer = schedule_.buffers[id];
      if (buffer.memory == Buffer::Memory::kArena) return ArenaName(buffer.number);
      if (buffer.memory == Buffer::Memory::kCarried) return "carried" + std::to_string(id);
      return buffer.memory == Buffer::Memory::kHeap ? "heap" + std::to_string(id)
                                                    : "output" + std::to_string(buffer.number);
    });
  }

  void Print(const Block& block, const std::string& indent) {
    const auto release = [&](const std::vector<BufferId>& ids) {
      if (!ids.empty()) text_ += indent + "release " + Names(ids) + "\n";
    };
    for (const Wave& wave : block.waves) {
      for (const Command& command : wave.commands) {
        text_ += indent + (&command == wave.commands.data() ? "" : "| ");
        Print(command);
        for (const Block& body : command.bodies) Print(body, indent + "  ");
      }
      release(wave.released);
    }
    text_ += indent + "return " + Names(block.graph.outputs()) + "\n";
    release(block.released);
  }

  void Print(const Command& command) {
    const Value result = command.node.output();
    const Storage& storage = schedule_.storage;
    text_ += Names(command.node.outputs()) + " = ";
    text_ += command.step.kind.empty() ? command.node.op() : command.step.kind;
    text_ += "(" + Names(command.node.inputs()) + ")";
    if (!command.step.kind.empty() && command.step.launches.size() != 1)
      text_ += "  " + std::to_string(command.step.launches.size()) + " launches";
    for (const Variant& variant : command.step.variants)
      text_ += "  variant for " + Spelled(variant.size) + " <= " + std::to_string(variant.most);
    for (const Launch& launch : command.step.launches) {
      for (const Argument& argument : launch.arguments) {
        if (const Encoding* encoding = argument.packing.encoding)
          text_ += "  " + Name(argument.value) + " as " + std::string(encoding->name);
      }
    }
    if (const auto layout = storage.layouts.find(result);
        layout != storage.layouts.end() && layout->second != RowMajor(result.rank())) {
      text_ +=
          "  layout " + Listed(layout->second, " ", [](int axis) { return std::to_string(axis); });
    }
    if (const auto view = storage.views.find(result); view != storage.views.end()) {
      const auto& [whole, axis, start] = view->second;
      text_ +=
          "  in " + Name(whole) + " from " + Spelled(start) + " on axis " + std::to_string(axis);
    }
    if (const auto alias = schedule_.aliases.find(result); alias != schedule_.aliases.end())
      text_ += "  in " + Name(alias->second);
    if (const auto own = storage.extensions.find(result); own != storage.extensions.end())
      text_ +=
          "  extends " + Name(own->second.past) + " on axis " + std::to_string(own->second.axis);
    if (command.overwritten) text_ += "  over " + Name(command.overwritten);
    if (!command.allocated.empty()) text_ += "  new " + Names(command.allocated);
    text_ += "\n";
  }

  static std::string Spelled(Dim size) {
    return size.is_constant() ? std::to_string(size.constant().value()) : std::string(size.text());
  }

  const Schedule& schedule_;
  std::unordered_map<Value, size_t> numbers_;
  std::string text_;
};

}  // namespace

std::string Print(const Schedule& schedule) { return Printer(schedule).Print(); }

}  // namespace smelt::kit
