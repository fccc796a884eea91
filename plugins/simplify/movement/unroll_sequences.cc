// Sequences of a fixed length become plain tensors:
//
//   SequenceAt(SplitToSequence(x, 768), 1)                   =>  the second output of Split(x)
//   ConcatFromSequence(SequenceInsert(SequenceEmpty(), a))   =>  Concat(a)
//
// Whatever makes such a sequence turns into a SequenceConstruct, and its readers look through that.

#include <algorithm>
#include <optional>

#include "plugins/simplify/movement/shapes.h"
#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

constexpr int64_t kMaxItems = 1024;

std::optional<Values> ItemsOf(Value sequence) {
  const Node producer = sequence.producer();
  if (producer.Is("SequenceEmpty")) return Values();
  if (!producer.Is("SequenceConstruct") || producer.input_count() > kMaxItems) return std::nullopt;
  return producer.inputs();
}

// Counted from the front; none unless it is a constant of at most `last`.
std::optional<int64_t> PositionIn(const Values& items, Value position, int64_t last) {
  const std::optional<int64_t> given = position ? position.int_scalar() : last;
  const int64_t index = given ? Normalized(*given, std::ssize(items)) : -1;
  return index >= 0 && index <= last ? std::optional(index) : std::nullopt;
}

bool LooksThrough(const Use& use) {
  if (use.node.Is("SequenceAt")) return use.node.input(1).is_constant();
  return use.node.IsAny(
      {"SequenceLength", "SequenceInsert", "SequenceErase", "ConcatFromSequence"});
}

Outcome UnrollSplit(Node node, Rewriter& graph) {
  const Value x = node.input(0);
  const Value split = node.input(1);
  const int64_t axis = node.attribute("axis").Int();
  Value sizes = split;
  if (split.rank() != 1) {
    const std::optional<int64_t> length = x.dim(axis).constant();
    const int64_t chunk = split ? split.int_scalar().value_or(0) : 1;
    if (!length || chunk < 1 || *length / chunk > kMaxItems)
      return Decline("the length is not fixed");
    Axes chunks(*length / chunk, chunk);
    if (*length % chunk != 0) chunks.push_back(*length % chunk);
    sizes = graph.Ints(chunks);
  }
  const int64_t count = sizes.element_count().value_or(0);
  if (count < 1 || count > kMaxItems) return Decline("the length is not fixed");
  if (!std::ranges::all_of(node.output().uses(), LooksThrough)) {
    return Decline("a reader needs the sequence itself");
  }
  Values items =
      graph.BuildMany("Split", {x, graph.Cast(sizes, ElementType::kI64)}, {{"axis", axis}}, count);
  if (!split && node.attribute("keepdims").Int(1) == 0) {
    for (Value& item : items) item = graph.Squeeze(item, {axis});
  }
  return graph.Replace(node, graph.Build("SequenceConstruct", items));
}

Outcome UnrollReader(Node node, Rewriter& graph) {
  std::optional<Values> items = ItemsOf(node.input(0));
  if (!items) return NoMatch();
  const int64_t count = std::ssize(*items);
  if (node.Is("SequenceLength")) return graph.Replace(node, graph.Int(count));
  if (node.Is("ConcatFromSequence")) {
    if (count == 0) return NoMatch();
    const int64_t axis = node.attribute("axis").Int();
    if (node.attribute("new_axis").Int() != 0) {
      for (Value& item : *items) item = graph.Unsqueeze(item, {axis});
    }
    return graph.Replace(node, graph.Concat(*items, axis));
  }

  const bool inserts = node.Is("SequenceInsert");
  const auto index = PositionIn(*items, node.input(inserts ? 2 : 1), inserts ? count : count - 1);
  if (!index) return Decline("the position is not a constant within the sequence");
  if (node.Is("SequenceAt")) return graph.Replace(node, (*items)[*index]);
  if (inserts) {
    items->insert(items->begin() + *index, node.input(1));
  } else {
    items->erase(items->begin() + *index);
  }
  if (items->empty()) return NoMatch();
  return graph.Replace(node, graph.Build("SequenceConstruct", *items));
}

const Registered kPass(Pass{
    .name = "unroll-sequences",
    .doc = "Turns sequences of a fixed length into Split and Concat.",
    .stages = {"simplify"},
    .order = 105,
    .rules = {{"SplitToSequence", UnrollSplit},
              {{"SequenceAt", "SequenceLength", "SequenceInsert", "SequenceErase",
                "ConcatFromSequence"},
               UnrollReader}},
});

}  // namespace
}  // namespace smelt::simplify
