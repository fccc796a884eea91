// Cast(Cast(x, middle), to)  =>  Cast(x, to)    if `middle` holds every value of x's type
// CastLike(x, y)             =>  Cast(x, type of y)

#include <optional>

#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

struct Capacity {
  int digits;  // binary, of the magnitude or the significand
  int exponent_bits = 0;
  bool is_signed = true;
};

std::optional<Capacity> CapacityOf(ElementType type) {
  if (IsSigned(type)) return Capacity{BitsOf(type) - 1};
  if (IsUnsigned(type)) return Capacity{BitsOf(type), 0, false};
  switch (type) {
    case ElementType::kBool:
      return Capacity{1, 0, false};
    case ElementType::kF16:
      return Capacity{11, 5};
    case ElementType::kBF16:
      return Capacity{8, 8};
    case ElementType::kF32:
      return Capacity{24, 8};
    case ElementType::kF64:
      return Capacity{53, 11};
    default:
      return std::nullopt;
  }
}

bool Holds(ElementType wide, ElementType narrow) {
  const std::optional<Capacity> a = CapacityOf(wide);
  const std::optional<Capacity> b = CapacityOf(narrow);
  return a && b && a->digits >= b->digits && a->exponent_bits >= b->exponent_bits &&
         a->is_signed >= b->is_signed;
}

Outcome MergeCasts(Node outer, Rewriter& graph) {
  const Node inner = outer.input(0).producer();
  if (!inner.Is("Cast")) return NoMatch();
  const ElementType from = inner.input(0).element_type();
  const ElementType middle = inner.output().element_type();
  const ElementType to = outer.output().element_type();
  if (!CapacityOf(to)) return NoMatch();
  if (!Holds(middle, from)) return Decline("the first Cast loses information");
  if (IsFloat(middle) && !IsFloat(from) && IsInteger(to) && !Holds(to, from)) {
    return Decline("an integer wraps where a float may saturate");
  }
  return graph.Replace(outer, graph.Cast(inner.input(0), to));
}

Outcome NameTheType(Node cast, Rewriter& graph) {
  const ElementType to = cast.input(1).element_type();
  if (!CapacityOf(to)) return NoMatch();
  return graph.Replace(cast, graph.Cast(cast.input(0), to));
}

const Registered kPass(Pass{
    .name = "merge-casts",
    .doc = "Shortens chains of Cast that lose nothing on the way, and turns CastLike into Cast.",
    .stages = {"simplify", "combine"},
    .order = 35,
    .rules = {{"Cast", MergeCasts}, {"CastLike", NameTheType}},
});

}  // namespace
}  // namespace smelt::simplify
