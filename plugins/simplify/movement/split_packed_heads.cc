// q, k, v = t[0], t[1], t[2]  =>  a Squeeze of each piece of Split(t)
//
// Only where t is a packed projection, Transpose(Reshape(x)): `hoist-above-split` then removes the
// Squeezes, and without that the Gathers would be fewer.

#include <optional>
#include <vector>

#include "plugins/simplify/movement/shapes.h"
#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

Outcome SplitInstead(Node transpose, Rewriter& graph) {
  const Value packed = transpose.output();
  const int64_t count = packed.dim(0).constant().value_or(0);
  if (count < 2 || count != static_cast<int64_t>(packed.use_count()) ||
      !transpose.input(0).producer().Is("Reshape") ||
      !transpose.input(0).dim(PermOf(transpose)[0] + 1).is_constant()) {
    return NoMatch();
  }
  Values picked(count);
  for (const Use& use : packed.uses()) {
    const Value index = use.node.input(1);
    if (!use.node.Is("Gather") || use.graph != transpose.graph() || index.rank() != 0 ||
        use.node.attribute("axis").Int() != 0) {
      return NoMatch();
    }
    const int64_t place = Normalized(index.int_scalar().value_or(count), count);
    if (place < 0 || place >= count || picked[place]) return NoMatch();
    picked[place] = use.node.output();
  }
  Values pieces = graph.BuildMany("Split", {packed, graph.Ints(Axes(count, 1))}, {}, count);
  for (Value& piece : pieces) piece = graph.Squeeze(piece, {0});
  return graph.Replace(picked, pieces);
}

const Registered kPass(Pass{
    .name = "split-packed-heads",
    .doc = "Turns the Gathers that take a packed projection apart into a Split.",
    .targets = {"onnx"},
    .stages = {"combine"},
    .order = 175,
    .rules = {{"Transpose", SplitInstead}},
});

}  // namespace
}  // namespace smelt::simplify
