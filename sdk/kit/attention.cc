#include <vector>

#include "smelt/kit/region.h"

namespace smelt::kit {
namespace {

// The x of Where(x == x, x, 0), or of Where(Not(x == x), 0, x).
Value WithNanAsZero(Node node) {
  Node test = node.input(0).producer();
  const bool is_inverted = test.Is("Not");
  if (is_inverted) test = test.input(0).producer();
  const Value x = node.input(is_inverted ? 2 : 1);
  const bool matches = node.Is("Where") && test.Is("Equal") && test.inputs() == std::vector{x, x} &&
                       node.input(is_inverted ? 1 : 2).scalar() == 0.0;
  return matches ? x : Value();
}

}  // namespace

Attention::Weighting Attention::weighting() const {
  Weighting found = Weighting::kNothing;
  for (Node node = mix.input(0).producer(); node != softmax;) {
    const bool rounds = node.Is("Cast") && IsFloat(node.output().element_type());
    const bool passes_on = node && (rounds || ClassOf(node) == Class::kReshape);
    node = (passes_on ? node.input(0) : WithNanAsZero(node)).producer();
    if (!node) return Weighting::kOther;
    if (!passes_on) found = Weighting::kNanToZero;
  }
  return found;
}

}  // namespace smelt::kit
