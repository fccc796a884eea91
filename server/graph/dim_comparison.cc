// Three-valued comparison, and the operations that rest on it: min, max and broadcast.
#include <algorithm>
#include <utility>
#include <vector>

#include "server/graph/dim.h"
#include "server/graph/polynomial.h"

namespace smelt::server {
namespace {

using Kind = Dim::Kind;

// Proves `dim >= 0` by ranges or, failing that, by replacing operations with their bounds, one at
// a time from the outermost in.
class SignProver {
 public:
  bool NonNegative(Dim dim) {
    const Range range = dim.range();
    if (range.min >= 0) return true;
    if (range.max < 0 || IsHuge(dim) || --budget_ < 0) return false;
    const Atom* atom = NewestOperation(dim);
    if (atom == nullptr) return false;

    // dim = rest + scale * atom
    Terms scale_terms;
    for (const auto& [factors, coefficient] : DimAlgebra::PolynomialOf(dim)->terms) {
      Monomial others = factors;
      const size_t power = std::erase(others, atom);
      if (power > 1) return false;
      if (power == 1) AddTerm(scale_terms, others, coefficient);
    }
    const Dim scale = DimAlgebra::FromTerms(std::move(scale_terms));
    return NonNegative(dim - scale * DimAlgebra::FromAtom(atom), scale, *atom);
  }

 private:
  static const Atom* NewestOperation(Dim dim) {
    const Atom* newest = nullptr;
    for (const auto& [monomial, coefficient] : DimAlgebra::PolynomialOf(dim)->terms) {
      for (const Atom* atom : monomial) {
        if (atom->kind != Kind::kSymbol && (newest == nullptr || atom->id > newest->id)) {
          newest = atom;
        }
      }
    }
    return newest;
  }

  bool NonNegative(Dim rest, Dim scale, const Atom& atom) {
    const bool rises = scale.range().min >= 0;
    const bool falls = scale.range().max <= 0;
    auto holds_at = [&](Dim value) { return !IsHuge(value) && NonNegative(rest + scale * value); };
    switch (atom.kind) {
      case Kind::kMin:
      case Kind::kMax:
        if (atom.kind == Kind::kMin ? falls : rises)
          return holds_at(atom.lhs) || holds_at(atom.rhs);
        [[fallthrough]];
      case Kind::kBroadcast:
        return holds_at(atom.lhs) && holds_at(atom.rhs);
      case Kind::kFloorDiv: {
        constexpr int64_t kMaxDivisor = 1 << 20;
        const int64_t k = atom.rhs.constant().value_or(0);
        if (k <= 0 || k > kMaxDivisor) return falls && AreSizes(atom) && holds_at(atom.lhs);
        // p - (k-1) <= k*(p//k) <= p, and an integer d is non-negative if k*d + k-1 is.
        return (rises || falls) && !IsHuge(atom.lhs) &&
               NonNegative(rest * k + scale * (rises ? atom.lhs - (k - 1) : atom.lhs) + (k - 1));
      }
      case Kind::kMod:
        return falls && AreSizes(atom) && (holds_at(atom.rhs - 1) || holds_at(atom.lhs));
      default:
        return false;
    }
  }

  static bool AreSizes(const Atom& atom) {
    return atom.lhs.range().min >= 0 && atom.rhs.range().min >= 0;
  }

  int budget_ = 48;
};

Dim Chain(Kind kind, std::vector<Dim> operands) {
  std::ranges::sort(operands, Dim::Order());
  Dim chain = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) {
    chain = DimAlgebra::Operation(kind, chain, operands[i]);
  }
  return chain;
}

Dim Extreme(Kind kind, Dim a, Dim b) {
  auto wins = [kind](Dim x, Dim y) {
    return Proven(kind == Kind::kMin ? LessEqual(x, y) : LessEqual(y, x));
  };
  if (wins(a, b)) return a;
  if (wins(b, a)) return b;

  std::vector<Dim> operands = Flatten(kind, a);
  for (const Dim candidate : Flatten(kind, b)) {
    if (std::ranges::any_of(operands, [&](Dim kept) { return wins(kept, candidate); })) continue;
    std::erase_if(operands, [&](Dim kept) { return wins(candidate, kept); });
    operands.push_back(candidate);
  }
  // min(n + 2, 514) and min(n, 512) + 2 are to be one expression.
  const int64_t shift = std::ranges::any_of(operands, IsHuge)
                            ? 0
                            : DimAlgebra::OffsetOf(std::ranges::min(operands, Dim::Order()));
  for (Dim& operand : operands) operand = operand - shift;
  return Chain(kind, std::move(operands)) + shift;
}

}  // namespace

Truth LessEqual(Dim a, Dim b) {
  if (a == b) return Truth::kYes;
  a = Simplify(a);
  b = Simplify(b);
  if (a.range().max <= b.range().min) return Truth::kYes;
  if (a.range().min > b.range().max) return Truth::kNo;
  if (IsHuge(a) || IsHuge(b)) return Truth::kUnknown;
  const Dim slack = b - a;
  if (SignProver().NonNegative(slack)) return Truth::kYes;
  return SignProver().NonNegative(-slack - 1) ? Truth::kNo : Truth::kUnknown;
}

Truth Less(Dim a, Dim b) {
  const Truth opposite = LessEqual(b, a);
  if (opposite == Truth::kUnknown) return opposite;
  return opposite == Truth::kYes ? Truth::kNo : Truth::kYes;
}

Truth Equal(Dim a, Dim b) {
  if (a == b) return Truth::kYes;
  if (a.is_constant() && b.is_constant()) return Truth::kNo;
  const Truth below = LessEqual(a, b);
  const Truth above = LessEqual(b, a);
  if (below == Truth::kNo || above == Truth::kNo) return Truth::kNo;
  if (below == Truth::kYes && above == Truth::kYes) return Truth::kYes;
  if (IsHuge(a) || IsHuge(b)) return Truth::kUnknown;
  // 2*n is never 1.
  const Dim difference = a - b;
  const int64_t content = Content(difference);
  return content > 1 && DimAlgebra::OffsetOf(difference) % content != 0 ? Truth::kNo
                                                                        : Truth::kUnknown;
}

Dim Min(Dim a, Dim b) { return Extreme(Kind::kMin, a, b); }
Dim Max(Dim a, Dim b) { return Extreme(Kind::kMax, a, b); }

std::vector<Dim> Flatten(Kind kind, Dim dim) {
  std::vector<Dim> operands;
  std::vector<Dim> pending = {dim};
  while (!pending.empty()) {
    const Dim next = pending.back();
    pending.pop_back();
    // A constant moves into a min or a max, but not into a broadcast.
    const int64_t shift = kind == Kind::kBroadcast || IsHuge(next) ? 0 : DimAlgebra::OffsetOf(next);
    const Atom* atom = DimAlgebra::AtomOf(next - shift);
    if (atom == nullptr || atom->kind != kind ||
        (shift != 0 && (IsHuge(atom->lhs) || IsHuge(atom->rhs)))) {
      operands.push_back(next);
    } else {
      pending.insert(pending.end(), {atom->rhs + shift, atom->lhs + shift});
    }
  }
  return operands;
}

Dim Broadcasted(Dim a, Dim b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (Dim::Order()(b, a)) std::swap(a, b);
  // A constant, which the order puts last, says more than a symbol.
  if (Equal(b, 1) == Truth::kNo && (b.is_constant() || Equal(a, 1) != Truth::kNo)) return b;
  if (Equal(a, 1) == Truth::kNo || Proven(Equal(a, b))) return a;
  std::vector<Dim> operands = Flatten(Kind::kBroadcast, a);
  for (const Dim operand : Flatten(Kind::kBroadcast, b)) {
    if (std::ranges::find(operands, operand) == operands.end()) operands.push_back(operand);
  }
  return Chain(Kind::kBroadcast, std::move(operands));
}

}  // namespace smelt::server
