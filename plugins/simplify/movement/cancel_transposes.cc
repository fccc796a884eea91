// Runs a connected group of layout-agnostic operators in another layout, if that takes fewer
// Transposes at its edges. Models converted from channels-last frameworks are full of these:
//
//   Transpose(Relu(Add(Transpose(a, p), Transpose(b, p))), p^-1)  =>  Relu(Add(a, b))
//   Mul(Transpose(a, p), Transpose(b, p))                         =>  Transpose(Mul(a, b), p)

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "plugins/simplify/constants.h"
#include "plugins/simplify/movement/shapes.h"
#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

constexpr size_t kMaxGroup = 128;
constexpr size_t kMaxUses = 16;

// The input that lists the node's axes, for the operators that only need those renumbered.
std::optional<size_t> AxesInput(Node node) {
  if (node.Is("Slice")) return 3;
  const bool reduces = node.domain().empty() && node.type().starts_with("Reduce");
  return reduces && node.attribute("keepdims").Int(1) != 0 ? std::optional<size_t>(1)
                                                           : std::nullopt;
}

// The inputs that have the node's layout come first.
size_t DataInputCount(Node node) {
  return IsElementwise(node) || node.Is("Concat") ? node.input_count() : 1;
}

// Whether a value can be had in any layout for nothing.
bool IsFree(Value value) {
  return !value || value.element_count() == 1 ||
         (value.is_constant() && (IsSmallConstant(value) || value.has_one_use()));
}

// A group's values are replaced by their Transposes by `perm`.
class Relayout {
 public:
  Relayout(Graph graph, Axes perm) : graph_(graph), perm_(std::move(perm)) {}

  Outcome Run(Node seed, Rewriter& rewriter) {
    Add(seed);
    for (size_t i = 0; i < group_.size() && group_.size() <= kMaxGroup; ++i) Grow(group_[i]);
    if (group_.empty() || group_.size() > kMaxGroup || ChangeInTransposes() >= 0) return NoMatch();

    std::ranges::sort(group_, [](Node a, Node b) { return a.Precedes(b); });
    for (const Node node : group_) Rebuild(node, rewriter);
    Values from;
    Values to;
    for (const Value result : Results()) {
      for (const Node transpose : TransposesOf(result)) {
        from.push_back(transpose.output());
        to.push_back(TransposeUnlessSorted(moved_[result],
                                           Compose(Inverse(perm_), PermOf(transpose)), rewriter));
      }
      if (!LeavesUntransposed(result)) continue;
      from.push_back(result);
      to.push_back(rewriter.Transpose(moved_[result], Inverse(perm_)));
    }
    return rewriter.Replace(from, to);
  }

 private:
  bool CanJoin(Node node) const {
    if (!node || node.graph() != graph_ || node.output().rank() != std::ssize(perm_)) return false;
    const auto fits = [&](Value value) {
      return !value || value.rank() == std::ssize(perm_) || (value.has_rank() && IsFree(value));
    };
    const Values inputs = node.inputs();
    if (!IsElementwise(node) && !node.IsAny({"Concat", "Split"})) {
      const std::optional<size_t> axes = AxesInput(node);
      const bool is_pad = node.Is("Pad") && node.input(1).is_constant() && !node.input(3) &&
                          node.attribute("mode").String("constant") == "constant";
      if (!is_pad && !(axes && node.input(*axes).is_constant())) return false;
    }
    return std::all_of(inputs.begin(), inputs.begin() + DataInputCount(node), fits) &&
           std::ranges::all_of(node.outputs(),
                               [](Value v) { return v && v.use_count() <= kMaxUses; });
  }

  void Add(Node node) {
    if (members_.contains(node) || !CanJoin(node)) return;
    members_.insert(node);
    group_.push_back(node);
  }

  void Grow(Node node) {
    for (size_t i = 0; i < DataInputCount(node); ++i) Add(node.input(i).producer());
    for (const Value output : node.outputs()) {
      for (const Use& use : output.uses()) {
        if (use.index < DataInputCount(use.node)) Add(use.node);
      }
    }
  }

  Values Results() const {
    Values results;
    for (const Node node : group_) {
      for (const Value output : node.outputs()) results.push_back(output);
    }
    return results;
  }

  static std::vector<Node> TransposesOf(Value value) {
    std::vector<Node> transposes;
    for (const Use& use : value.uses()) {
      if (use.node.Is("Transpose")) transposes.push_back(use.node);
    }
    return transposes;
  }

  bool LeavesUntransposed(Value value) const {
    return std::ranges::any_of(value.uses(), [&](const Use& use) {
      return !members_.contains(use.node) && !use.node.Is("Transpose");
    });
  }

  int ChangeInTransposes() const {
    int change = 0;
    std::unordered_set<Value> seen;
    for (const Node node : group_) {
      for (size_t i = 0; i < DataInputCount(node); ++i) {
        const Value input = node.input(i);
        const Node producer = input.producer();
        if (IsFree(input) || members_.contains(producer) || !seen.insert(input).second) continue;
        const bool is_transposed = producer.Is("Transpose");
        // A path that leaves the group and comes back would be rebuilt from its old values.
        if (is_transposed && members_.contains(producer.input(0).producer())) return 0;
        if (!is_transposed || !std::ranges::is_sorted(Compose(PermOf(producer), perm_))) ++change;
        if (is_transposed && input.use_count() <= kMaxUses &&
            std::ranges::all_of(input.uses(),
                                [&](const Use& use) { return members_.contains(use.node); })) {
          --change;
        }
      }
    }
    for (const Value result : Results()) {
      change += LeavesUntransposed(result) ? 1 : 0;
      for (const Node transpose : TransposesOf(result))
        change -= PermOf(transpose) == perm_ ? 1 : 0;
    }
    return change;
  }

  Value Moved(Value value, Rewriter& rewriter) {
    if (!value) return value;
    const auto [it, is_new] = moved_.try_emplace(value, value);
    if (!is_new || value.element_count() == 1) return it->second;
    if (const Node producer = value.producer(); producer.Is("Transpose")) {
      return it->second = TransposeUnlessSorted(producer.input(0), Compose(PermOf(producer), perm_),
                                                rewriter);
    }
    Axes leading(perm_.size() - value.rank());
    for (int64_t axis = 0; axis < std::ssize(leading); ++axis) leading[axis] = axis;
    return it->second = rewriter.Transpose(
               leading.empty() ? value : rewriter.Unsqueeze(value, leading), perm_);
  }

  void Rebuild(Node node, Rewriter& rewriter) {
    const int64_t rank = std::ssize(perm_);
    const Axes place = Inverse(perm_);
    Values inputs = node.inputs();
    for (size_t i = 0; i < DataInputCount(node); ++i) inputs[i] = Moved(inputs[i], rewriter);
    Attributes changes;
    if (node.IsAny({"Concat", "Split"})) {
      changes.emplace_back("axis", place[Normalized(node.attribute("axis").Int(), rank)]);
    } else if (node.Is("Pad")) {
      Axes both_ends = perm_;
      for (const int64_t axis : perm_) both_ends.push_back(rank + axis);
      inputs[1] = rewriter.Ints(Permuted(*inputs[1].ints(), both_ends));
    } else if (const std::optional<size_t> index = AxesInput(node)) {
      Axes axes = *inputs[*index].ints();
      for (int64_t& axis : axes) axis = place[Normalized(axis, rank)];
      inputs[*index] = rewriter.Cast(rewriter.Ints(axes), inputs[*index].element_type());
    }
    const Values outputs = rewriter.CloneMany(node, inputs, changes);
    for (size_t i = 0; i < outputs.size(); ++i) moved_[node.output(i)] = outputs[i];
  }

  Graph graph_;
  Axes perm_;
  std::vector<Node> group_;
  std::unordered_set<Node> members_;
  std::unordered_map<Value, Value> moved_;
};

Outcome CancelTransposes(Node transpose, Rewriter& graph) {
  const Axes perm = PermOf(transpose);
  if (!transpose.output().has_rank() || std::ranges::is_sorted(perm)) return NoMatch();
  Outcome above = Relayout(transpose.graph(), perm).Run(transpose.input(0).producer(), graph);
  if (above.code() != NoMatch().code()) return above;
  return Relayout(transpose.graph(), Inverse(perm)).Run(transpose.output().only_user(), graph);
}

const Registered kPass(Pass{
    .name = "cancel-transposes",
    .doc = "Moves Transposes through the operators between them, until they cancel.",
    .stages = {"simplify", "combine"},
    .order = 145,
    .rules = {{"Transpose", CancelTransposes}},
});

}  // namespace
}  // namespace smelt::simplify
