// Matching a tree of nodes.
//
//   Capture x;
//   SMELT_TRY(Match(node, Op("Mul", {x, Op("Sigmoid", {x})})));
//   return graph.Replace(node, graph.Build("Swish", {*x}));
//
// The operands of commutative operators match in either order. A match whose inner values are used
// outside it is declined, since replacing it would remove nothing.
#ifndef SMELT_PLUGIN_PATTERN_H_
#define SMELT_PLUGIN_PATTERN_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "smelt/plugin/graph.h"
#include "smelt/plugin/outcome.h"

namespace smelt {

// Stands for any value, and for the same one wherever it appears again in a pattern. After a match
// it holds that value, or null if it is only in alternatives that were not taken.
class Capture {
 public:
  Capture() = default;
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;

  Value operator*() const { return value_; }
  const Value* operator->() const { return &value_; }
  Node node() const { return value_.producer(); }

 private:
  friend class Matcher;
  Value value_;
};

// Describes a value. It refers to its captures and to its operators' names.
class Pattern {
 public:
  using Test = bool (*)(Value value);

  // Any value.
  Pattern() = default;
  Pattern(Capture& capture) : capture_(&capture) {}

  // Also puts the value in `capture`.
  Pattern As(Capture& capture) const { return Around(&capture, nullptr); }
  // Matches only values that pass `test`.
  Pattern If(Test test) const { return Around(nullptr, test); }
  // The nodes that match may have other users.
  Pattern Shared() const {
    Pattern shared = *this;
    shared.shared_ = true;
    return shared;
  }

  friend Pattern Op(std::string_view op, std::vector<Pattern> inputs);
  friend Pattern OneOf(std::vector<Pattern> alternatives);
  friend Pattern Number(double number);
  friend Pattern Times(double coefficient, std::vector<Pattern> factors);

 private:
  friend class Matcher;
  enum class Kind { kAny, kOp, kOneOf, kNumber, kTimes };

  Pattern(Kind kind, std::vector<Pattern> parts, double number = 0, std::string_view op = {})
      : kind_(kind), parts_(std::move(parts)), number_(number), op_(op) {}
  Pattern Around(Capture* capture, Test test) const {
    Pattern outer(Kind::kOneOf, {*this});
    outer.capture_ = capture;
    outer.test_ = test;
    return outer;
  }

  Kind kind_ = Kind::kAny;
  std::vector<Pattern> parts_;
  double number_ = 0;
  std::string_view op_;
  Capture* capture_ = nullptr;
  Test test_ = nullptr;
  bool shared_ = false;
};

// The first output of a node with exactly these inputs. Attributes are for the rule to check.
inline Pattern Op(std::string_view op, std::vector<Pattern> inputs) {
  return {Pattern::Kind::kOp, std::move(inputs), 0, op};
}

// The first of them with which the whole pattern matches.
inline Pattern OneOf(std::vector<Pattern> alternatives) {
  return {Pattern::Kind::kOneOf, std::move(alternatives)};
}

// A constant with one element: `number`, rounded to the constant's type.
inline Pattern Number(double number) { return {Pattern::Kind::kNumber, {}, number}; }

// A floating-point product of these factors and a constant, in any order and grouping, such as
// (x * y) / 2 and x * (0.5 * y) for Times(0.5, {x, y}).
inline Pattern Times(double coefficient, std::vector<Pattern> factors) {
  return {Pattern::Kind::kTimes, std::move(factors), coefficient};
}

inline Pattern AnyConstant() {
  return Pattern().If([](Value value) { return value.is_constant(); });
}

// Of an operator with two operands.
inline bool Commutes(Node node) {
  return node.input_count() == 2 && node.IsAny({"Add", "Mul", "And", "Or", "Xor", "Equal", "Min",
                                                "Max", "BitwiseAnd", "BitwiseOr", "BitwiseXor"});
}

// Whether `actual` is `wanted` but for this many roundings to `type`.
inline bool RoundsTo(double wanted, double actual, ElementType type, int roundings = 1) {
  const double half_step = type == ElementType::kF64    ? 0x1p-53
                           : type == ElementType::kF32  ? 0x1p-24
                           : type == ElementType::kF16  ? 0x1p-11
                           : type == ElementType::kBF16 ? 0x1p-8
                                                        : 0;
  const double error = std::max(wanted - actual, actual - wanted);
  return wanted == actual || error < roundings * half_step * std::max(wanted, -wanted);
}

// A depth-first search. Each choice continues with its own copy of the state, so none is undone.
class Matcher {
 public:
  static Outcome Run(Node root, const Pattern& pattern) {
    Matcher matcher(root);
    if (matcher.Solve({.goals = {{&pattern, root.output(), false}}})) return Ok();
    return matcher.used_outside_ ? Decline("an inner value is used outside the pattern")
                                 : NoMatch();
  }

 private:
  using Kind = Pattern::Kind;
  struct Goal {
    const Pattern* pattern;
    Value value;
    bool shared;
  };
  struct State {
    std::vector<Goal> goals;
    std::vector<std::pair<Capture*, Value>> captures;
    std::vector<Node> nodes;  // that a replacement is meant to remove
  };
  // A product, taken apart as far as `pending`.
  struct Factors {
    std::vector<Value> pending;
    std::vector<Value> done;
    double coefficient = 1;
    int roundings = 0;
  };
  static constexpr int kMaxConstantFactors = 4;

  explicit Matcher(Node root) : root_(root) {}

  bool Solve(State state) {
    if (state.goals.empty()) return Accept(state);
    Goal goal = state.goals.back();
    state.goals.pop_back();
    const Pattern& pattern = *goal.pattern;
    goal.shared |= pattern.shared_;
    if (!goal.value || (pattern.test_ != nullptr && !pattern.test_(goal.value))) return false;
    if (pattern.capture_ != nullptr && !Bind(*pattern.capture_, goal.value, state)) return false;

    switch (pattern.kind_) {
      case Kind::kAny:
        return Solve(std::move(state));
      case Kind::kNumber: {
        const std::optional<double> number = NumberOf(goal.value);
        return number && RoundsTo(pattern.number_, *number, goal.value.element_type()) &&
               Solve(std::move(state));
      }
      case Kind::kOneOf:
        return std::any_of(pattern.parts_.begin(), pattern.parts_.end(), [&](const Pattern& one) {
          State next = state;
          next.goals.push_back({&one, goal.value, goal.shared});
          return Solve(std::move(next));
        });
      case Kind::kOp:
        return SolveOp(goal, std::move(state));
      case Kind::kTimes:
        return IsFloat(goal.value.element_type()) &&
               SolveTimes(goal, {.pending = {goal.value}}, std::move(state));
    }
    return false;
  }

  static bool Bind(Capture& capture, Value value, State& state) {
    for (const auto& [bound, bound_value] : state.captures) {
      if (bound == &capture) return bound_value == value;
    }
    state.captures.emplace_back(&capture, value);
    return true;
  }

  // A constant with axes can raise the result's rank, which only a known rank lets the host see.
  std::optional<double> NumberOf(Value value) const {
    return value.rank() == 0 || root_.output().has_rank() ? value.scalar() : std::nullopt;
  }

  bool SolveParts(const Goal& goal, const std::vector<Value>& values, State state) {
    for (size_t i = values.size(); i-- > 0;) {
      state.goals.push_back({&goal.pattern->parts_[i], values[i], goal.shared});
    }
    return Solve(std::move(state));
  }

  bool SolveOp(const Goal& goal, State state) {
    const Node node = goal.value.producer();
    if (!node.Is(goal.pattern->op_) || node.output() != goal.value) return false;
    std::vector<Value> inputs = node.inputs();
    while (!inputs.empty() && !inputs.back()) inputs.pop_back();
    if (inputs.size() != goal.pattern->parts_.size()) return false;
    if (!goal.shared) state.nodes.push_back(node);
    if (SolveParts(goal, inputs, state)) return true;
    return Commutes(node) && SolveParts(goal, {inputs[1], inputs[0]}, std::move(state));
  }

  bool SolveTimes(const Goal& goal, Factors factors, State state) {
    const size_t wanted = goal.pattern->parts_.size();
    if (factors.done.size() > wanted || factors.roundings > kMaxConstantFactors ||
        factors.pending.size() > wanted + kMaxConstantFactors) {
      return false;
    }
    if (factors.pending.empty()) return SolveFactors(goal, std::move(factors), state);
    const Value value = factors.pending.back();
    factors.pending.pop_back();
    if (const std::optional<double> number = NumberOf(value)) {
      factors.coefficient *= *number;
      ++factors.roundings;
      return SolveTimes(goal, std::move(factors), std::move(state));
    }

    // A product among the operands may be one factor, or several.
    Factors whole = factors;
    whole.done.push_back(value);
    if (SolveTimes(goal, std::move(whole), state)) return true;
    const Node node = value.producer();
    if (node.Is("Mul")) {
      factors.pending.push_back(node.input(1));
    } else if (const std::optional<double> divisor = NumberOf(node.input(1));
               divisor && node.Is("Div")) {
      factors.coefficient /= *divisor;
      ++factors.roundings;
    } else {
      return false;
    }
    factors.pending.push_back(node.input(0));
    if (!goal.shared) state.nodes.push_back(node);
    return SolveTimes(goal, std::move(factors), std::move(state));
  }

  bool SolveFactors(const Goal& goal, Factors factors, const State& state) {
    if (factors.done.size() != goal.pattern->parts_.size() ||
        !RoundsTo(goal.pattern->number_, factors.coefficient, goal.value.element_type(),
                  factors.roundings)) {
      return false;
    }
    std::sort(factors.done.begin(), factors.done.end());
    do {
      if (SolveParts(goal, factors.done, state)) return true;
    } while (std::next_permutation(factors.done.begin(), factors.done.end()));
    return false;
  }

  bool Accept(const State& state) {
    const auto is_inside = [&](const Use& use) {
      return std::find(state.nodes.begin(), state.nodes.end(), use.node) != state.nodes.end();
    };
    for (Node node : state.nodes) {
      if (node == root_) continue;
      for (Value output : node.outputs()) {
        const std::vector<Use> uses = output.uses();
        if (std::all_of(uses.begin(), uses.end(), is_inside)) continue;
        used_outside_ = true;
        return false;
      }
    }
    for (const auto& [capture, value] : state.captures) capture->value_ = value;
    return true;
  }

  Node root_;
  bool used_outside_ = false;
};

// Matches the first output of `root`. Ok, with the captures set; NoMatch; or a Decline.
inline Outcome Match(Node root, const Pattern& pattern) { return Matcher::Run(root, pattern); }

}  // namespace smelt

#endif  // SMELT_PLUGIN_PATTERN_H_
