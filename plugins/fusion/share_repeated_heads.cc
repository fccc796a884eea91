// Where heads of queries share their keys, an export repeats the keys. The heads of a group go one
// below the other instead, so that one product reads each key once for all of them:
//
//   MatMul(a [B, H*G, M, K], repeat(b [B, H, K, N], G))
//     =>  Reshape(MatMul(Reshape(a, [B, H, G*M, K]), b), [B, H*G, M, N])

#include <ranges>
#include <vector>

#include "smelt/plugin/pass.h"

namespace smelt::fusion {
namespace {

bool TreatsHeadsAlike(Node node) {
  if (node.Is("Transpose")) {
    const std::vector<int64_t> perm = node.attribute("perm").Ints();
    return perm.size() == 4 && perm[0] == 0 && perm[1] == 1;
  }
  return node.Is("Cast") || (node.IsAny({"Mul", "Div"}) && node.input(1).element_count() == 1 &&
                             SameShape(node.input(0), node.output()));
}

// The heads of which this has each several times in a row, as [B, H, 1, ...] or [B, 1, ...].
Value Unrepeated(Value heads) {
  const Node last = heads.producer();
  const Node expand = last.Is("Reshape") ? last.input(0).producer() : last;
  if (!expand.Is("Expand")) return {};
  Shape once = expand.output().shape();
  if (once.size() == 5) {
    if (heads.shape() != Shape{once[0], once[1] * once[2], once[3], once[4]}) return {};
    once[2] = 1;
  } else {
    if (heads.shape() != once) return {};
    once[1] = 1;
  }
  return expand.input(0).shape() == once ? expand.input(0) : Value();
}

Outcome Share(Node product, Rewriter& graph) {
  const Value a = product.input(0);
  Value b = product.input(1);
  if (a.rank() != 4 || b.rank() != 4 || b.is_constant() || a.dim(0) != b.dim(0)) return NoMatch();
  if (b.dim(1) != 1) {
    if (b.dim(1) != a.dim(1)) return NoMatch();
    std::vector<Node> steps;
    for (; TreatsHeadsAlike(b.producer()); b = b.producer().input(0)) steps.push_back(b.producer());
    const Value once = Unrepeated(b);
    if (!once || once.is_constant()) return NoMatch();
    b = graph.ReshapeTo(once, {once.dim(0), once.dim(1), once.dim(-2), once.dim(-1)});
    for (Node step : std::views::reverse(steps)) {
      Values inputs = step.inputs();
      inputs[0] = b;
      b = graph.Clone(step, inputs);
    }
  }
  const int64_t heads = a.dim(1).constant().value_or(0), shared = b.dim(1).constant().value_or(0);
  if (shared == 0 || heads <= shared) return NoMatch();
  const Value stacked =
      graph.ReshapeTo(a, {a.dim(0), shared, a.dim(2) * (heads / shared), a.dim(3)});
  return graph.Replace(product,
                       graph.ReshapeTo(graph.MatMul(stacked, b), product.output().shape()));
}

const Registered kPass(Pass{
    .name = "share-repeated-heads",
    .doc = "Lets the heads that share their keys and values read them together.",
    .kind = PassKind::kBackend,
    .targets = {"fuses:state"},
    .stages = {"layout"},
    .rules = {{"MatMul", Share}},
});

}  // namespace
}  // namespace smelt::fusion
