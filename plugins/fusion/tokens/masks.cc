#include "plugins/fusion/tokens/masks.h"

#include <algorithm>
#include <set>

#include "plugins/fusion/shapes.h"

namespace smelt::fusion {
namespace {

// Scores would have to differ by nearly the largest float to bridge the gap.
constexpr double kHidden = -3e38;
constexpr double kOrdinary = -1e30;

bool KeepsRows(Node node) {
  return node.Is("Cast") || (node.Is("Reshape") && node.input(0).dim(0) == node.output().dim(0) &&
                             node.input(0).dim(-1) == node.output().dim(-1));
}

bool OnlyScales(Node node) {
  return KeepsRows(node) || node.Is("Tanh") ||
         (node.IsAny({"Mul", "Div"}) && node.input(1).element_count() == 1 &&
          SameShape(node.input(0), node.output()));
}

// Goes up through what leaves a weight of zero at zero.
Node SoftmaxBehind(Value weights) {
  while (true) {
    const Node node = weights.producer();
    const size_t zero = node.input(1).scalar() == 0.0 ? 1 : 2;
    if (node.Is("Where") && node.input(zero).scalar() == 0.0 &&
        SameShape(node.input(3 - zero), weights)) {
      weights = node.input(3 - zero);
    } else if (KeepsRows(node)) {
      weights = node.input(0);
    } else {
      return node.Is("Softmax") ? node : Node();
    }
  }
}

Value Reduced(const char* op, Value x, const std::vector<int64_t>& axes, Builder& builder) {
  return axes.empty() ? x : builder.Build(op, {x, builder.Ints(axes)});
}

Value WithRank(Value x, int64_t rank, Builder& builder) {
  return builder.ReshapeTo(x, kit::Joined(Shape(rank - x.rank(), 1), x.shape()));
}

std::vector<int64_t> AxesBetween(int64_t begin, int64_t end) {
  std::vector<int64_t> axes;
  for (int64_t axis = begin; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Value Opened(const Use& gate, Builder& builder) {
  const int64_t rank = gate.node.output().rank();
  Value open = gate.node.input(gate.node.Is("Mul") ? 1 - gate.index : 0);
  open = builder.Cast(open, ElementType::kBool);
  if (gate.index == 2) open = builder.Build("Not", {open});
  open = WithRank(builder.Cast(open, ElementType::kF32), rank, builder);
  open = Reduced("ReduceMax", open, AxesBetween(2, rank), builder);
  return builder.Cast(builder.ReshapeTo(open, {open.dim(0), open.dim(1)}), ElementType::kBool);
}

// The masks are applied to scores of zero. A query that sees no key weighs them all.
Value Visible(const std::vector<Use>& steps, Builder& builder) {
  Value bias = builder.Scalar(steps[0].node.output().element_type(), 0);
  for (const Use& step : steps) {
    Values inputs = step.node.inputs();
    inputs[step.index] = builder.Cast(bias, inputs[step.index].element_type());
    bias = builder.Clone(step.node, inputs);
  }
  const int64_t rank = steps[0].node.output().rank();
  bias = WithRank(builder.Cast(bias, ElementType::kF32), rank, builder);
  const std::vector<int64_t> queries = AxesBetween(1, rank - 1);
  const auto at_most = [&](Value x, double limit) {
    return builder.Build("LessOrEqual", {x, builder.Scalar(ElementType::kF32, limit)});
  };
  const Value best = Reduced("ReduceMax", bias, {rank - 1}, builder);
  const Value visible = builder.Build(
      "Or", {builder.Build("Not", {at_most(Reduced("ReduceMax", bias, queries, builder), kHidden)}),
             at_most(Reduced("ReduceMin", best, queries, builder), kOrdinary)});
  return builder.ReshapeTo(visible, {visible.dim(0), visible.dim(-1)});
}

// Layers mostly share their masks.
std::vector<Value> KeyOf(const std::vector<Use>& steps) {
  std::vector<Value> key;
  for (const Use& step : steps) {
    Values inputs = step.node.inputs();
    inputs[step.index] = {};
    key = kit::Joined(key, inputs);
  }
  return key;
}

}  // namespace

Masks::Masks(Graph graph) : graph_(graph) {
  for (Value input : graph.inputs()) {
    if (input.rank() == 2) masks_.insert(input);
  }
  for (Node node : graph.nodes()) {
    Classify(node);
    if (node.Is("MatMul")) FindAttention(node);
  }
}

void Masks::Classify(Node node) {
  const auto reads = [&](const std::unordered_set<Value>& values) {
    return std::ranges::any_of(node.inputs(), [&](Value x) { return values.contains(x); });
  };
  const bool is_embedding = ClassOf(node) == Class::kGather && node.input(0).is_constant();
  for (Value output : node.outputs()) {
    if (!output) continue;
    if (IsContraction(ClassOf(node)) || !node.bodies().empty() || reads(computed_)) {
      computed_.insert(output);
    } else if (!is_embedding && ClassOf(node) != Class::kSizes && reads(masks_)) {
      masks_.insert(output);
    }
  }
}

std::optional<Use> Masks::OnlyComputedInput(Node node) const {
  std::optional<Use> found;
  for (size_t i = 0; i < node.input_count(); ++i) {
    if (!computed_.contains(node.input(i))) continue;
    if (found || !SameShape(node.input(i), node.output())) return std::nullopt;
    found = {graph_, node, i};
  }
  return found;
}

void Masks::FindAttention(Node mix) {
  const Node softmax = SoftmaxBehind(mix.input(0));
  if (!softmax || mix.output().rank() < 3) return;
  Steps steps;
  Value scores = softmax.input(0);
  while (scores.has_one_use() && scores.producer().IsAny({"Add", "Where"})) {
    const std::optional<Use> step = OnlyComputedInput(scores.producer());
    if (!step || (step->node.Is("Where") && step->index == 0)) return;
    steps.insert(steps.begin(), *step);
    scores = step->node.input(step->index);
  }
  while (scores.has_one_use() && OnlyScales(scores.producer())) scores = scores.producer().input(0);
  const Node product = scores.producer();
  const auto is_mask = [&](Value x) { return masks_.contains(x); };
  // Keys that the sentences share have no tokens of their own.
  const auto is_batched = [&](Node node) {
    return node.input(0).rank() == node.output().rank() &&
           node.input(1).rank() == node.output().rank() &&
           node.input(0).dim(0) == node.input(1).dim(0);
  };
  if (product.Is("MatMul") && scores.has_one_use() && scores.rank() >= 3 &&
      softmax.output().rank() >= 3 && is_batched(product) && is_batched(mix) &&
      !attention_.contains(product) && std::ranges::any_of(KeyOf(steps), is_mask)) {
    attention_[product] = attention_[mix] = steps;
  }
}

bool Masks::IsGated(const Use& use) const {
  const Node node = use.node;
  const bool is_product = node.Is("Mul");
  if (!is_product && !(node.Is("Where") && use.index > 0)) return false;
  const Value x = node.input(use.index);
  return masks_.contains(node.input(is_product ? 1 - use.index : 0)) && computed_.contains(x) &&
         x.rank() == 3 && SameShape(x, node.output());
}

std::optional<TokenAxes> Masks::KeyAxes(const Use& use) const {
  const auto found = attention_.find(use.node);
  if (use.index != 1 || found == attention_.end()) return std::nullopt;
  const bool is_keys = use.node.Precedes(found->second[0].node);
  return TokenAxes{0, use.node.output().rank() - (is_keys ? 1 : 2)};
}

Values Masks::LetThrough(const PartlyRead& values, Builder& builder) const {
  Values tokens;
  std::set<std::vector<Value>> seen;
  for (Node node : graph_.nodes()) {
    for (size_t index = 0; index < node.input_count(); ++index) {
      const Use use{graph_, node, index};
      if (!values.contains(node.input(index))) continue;
      if (IsGated(use)) tokens.push_back(Opened(use, builder));
      if (KeyAxes(use) && seen.insert(KeyOf(attention_.at(node))).second)
        tokens.push_back(Visible(attention_.at(node), builder));
    }
  }
  return tokens;
}

}  // namespace smelt::fusion
