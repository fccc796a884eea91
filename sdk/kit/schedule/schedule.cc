#include "smelt/kit/schedule/schedule.h"

#include <algorithm>
#include <utility>

namespace smelt::kit {
namespace {

Block InOrder(Graph graph);

Command CommandFor(Node node) {
  Command command{.kind = ClassOf(node), .node = node};
  if (command.kind == Class::kLoop) command.bodies.push_back(InOrder(node.body()));
  if (command.kind == Class::kIf) {
    for (const char* name : {"then_branch", "else_branch"})
      command.bodies.push_back(InOrder(node.body(name)));
  }
  return command;
}

Block InOrder(Graph graph) {
  Block block{graph};
  const std::vector<Node> nodes = graph.nodes();
  std::unordered_map<Value, size_t> last;
  for (size_t i = 0; i < nodes.size(); ++i) {
    block.waves.emplace_back().commands.push_back(CommandFor(nodes[i]));
    for (Value value : Joined(OperandsOf(nodes[i]), nodes[i].outputs())) last[value] = i;
  }
  for (Value output : graph.outputs()) last[output] = nodes.size();
  for (Node node : nodes) {
    for (Value value : node.outputs()) {
      if (!value) continue;
      const size_t user = last[value];
      (user < nodes.size() ? block.waves[user].commands[0].last_uses : block.last_uses)
          .push_back(value);
    }
  }
  return block;
}

}  // namespace

InputSizes::InputSizes(Graph graph) {
  for (Value input : graph.inputs()) {
    for (Dim size : input.shape()) {
      if (size.kind() == Dim::Kind::kSymbol) decided_[size] = true;
    }
    if (input.rank() > 1 && input.dim(0).kind() == Dim::Kind::kSymbol)
      batches_.insert(input.dim(0));
  }
}

bool InputSizes::Decide(Dim size) const {
  if (size.is_constant()) return true;
  if (const auto known = decided_.find(size); known != decided_.end()) return known->second;
  const bool decided =
      size.kind() != Dim::Kind::kSymbol && Decide(size.lhs()) && Decide(size.rhs());
  return decided_[size] = decided;
}

bool InputSizes::Decide(const Shape& shape) const {
  return std::ranges::all_of(shape, [&](Dim size) { return Decide(size); });
}

int64_t InputSizes::TypicalBytes(Value value) const {
  return Typical(
      BytesOf(value), [&](Dim symbol) { return batches_.contains(symbol) ? 1 : Typical(symbol); },
      typical_);
}

Schedule::Schedule(Graph graph) : main(InOrder(graph)), input_sizes(graph) {
  int64_t number = 0;
  for (Value output : graph.outputs()) output_numbers.emplace(output, number++);
}

Buffer::Memory Schedule::MemoryFor(Value result) const {
  using enum Buffer::Memory;
  const Class kind = ClassOf(result.producer());
  if (kind == Class::kIf || kind == Class::kLoop) return kHeap;
  if (output_numbers.contains(result)) return kOutput;
  if (storage.extensions.contains(result)) return kCarried;
  return input_sizes.Decide(result.shape()) ? kArena : kHeap;
}

Value Schedule::HostOf(Value value) const {
  if (const auto view = storage.views.find(value); view != storage.views.end())
    return view->second.whole;
  const auto alias = aliases.find(value);
  return alias == aliases.end() ? Value() : alias->second;
}

std::vector<Value> OperandsOf(Node node) {
  std::vector<Value> operands = node.inputs();
  if (ClassOf(node) == Class::kRegion || ClassOf(node) == Class::kForeign) return operands;
  for (Graph body : node.bodies()) operands = Joined(std::move(operands), body.captures());
  return operands;
}

void ForEachBlock(Block& block, const std::function<void(Block&)>& visit) {
  visit(block);
  for (Wave& wave : block.waves) {
    for (Command& command : wave.commands) {
      for (Block& body : command.bodies) ForEachBlock(body, visit);
    }
  }
}

void ForEachCommand(Block& block, const std::function<void(Command&)>& visit) {
  for (Wave& wave : block.waves) {
    for (Command& command : wave.commands) {
      visit(command);
      for (Block& body : command.bodies) ForEachCommand(body, visit);
    }
  }
}

}  // namespace smelt::kit
