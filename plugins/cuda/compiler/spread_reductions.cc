// A warp computes each result of a reduction, so one with few results would leave the GPU idle. It
// becomes two, of which the first has work for every multiprocessor:
//
//   ReduceSum(x[1000000])  =>  ReduceSum(ReduceSum(Pad(x) as [488, 2050], axis 1))
//
// Unlike atomic additions, that gives the same bits in every run.

#include <algorithm>
#include <limits>
#include <vector>

#include "smelt/kit/tensor.h"
#include "smelt/plugin/pass.h"

namespace smelt::cuda {
namespace {

constexpr int64_t kEnoughWarps = 4096;
constexpr int64_t kElementsOfAWarp = 2048;
constexpr int64_t kFewestShares = 8;
// With so few results, a size that is not known yet is taken to be large.
constexpr int64_t kVeryFewResults = 8;
constexpr int64_t kSharesOfAnUnknown = 256;

int64_t SharesFor(Node reduce, Dim window, Dim longest) {
  const int64_t results = kit::TypicalCount(Product(reduce.output().shape()));
  if (!longest.is_constant() &&
      reduce.output().element_count().value_or(kEnoughWarps) <= kVeryFewResults)
    return kSharesOfAnUnknown;
  return std::min({kEnoughWarps / results, Typical(window) / kElementsOfAWarp, Typical(longest)});
}

std::optional<double> IdentityOf(Node reduce) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (reduce.IsAny({"ReduceSum", "ReduceProd"})) return reduce.Is("ReduceSum") ? 0 : 1;
  if (!reduce.IsAny({"ReduceMax", "ReduceMin"}) || !IsFloat(reduce.output().element_type()))
    return std::nullopt;
  return reduce.Is("ReduceMax") ? -kInfinity : kInfinity;
}

Outcome Spread(Node reduce, double identity, Rewriter& graph) {
  const ElementType type = reduce.output().element_type();
  std::vector<int64_t> axes = reduce.input(1).ints().value();
  Shape shape = reduce.input(0).shape();
  const int64_t axis =
      std::ranges::max(axes, {}, [&](int64_t each) { return Typical(shape[each]); });
  const Dim length = shape[axis];
  const int64_t shares = SharesFor(reduce, Product(kit::Permuted(shape, axes)), length);
  if (shares < kFewestShares) return NoMatch();

  // The shares' results are stored, and 16 bits would round them.
  Value x =
      graph.Cast(reduce.input(0), IsFloat(type) && BytesOf(type) < 4 ? ElementType::kF32 : type);
  if (!kit::IsMultiple(length, shares)) {
    Shape pads(2 * shape.size(), 0);
    pads[shape.size() + axis] = kit::RoundUp(length, shares) - length;
    x = graph.Build("Pad", {x, graph.Dims(pads), graph.Scalar(x.element_type(), identity)});
  }
  shape[axis] = CeilDiv(length, shares);
  shape.insert(shape.begin() + axis, shares);
  for (int64_t& each : axes) each += each >= axis ? 1 : 0;
  const Value parts = graph.Clone(reduce, {graph.ReshapeTo(x, shape), graph.Ints(axes)});
  const Value whole = graph.Clone(reduce, {parts, graph.Ints({axis})});
  return graph.Replace(reduce, graph.Cast(graph.ReshapeTo(whole, reduce.output().shape()), type));
}

Outcome SpreadReductions(Graph graph, Rewriter& rewriter) {
  for (const Node node : graph.nodes()) {
    if (const std::optional<double> identity = IdentityOf(node)) {
      rewriter.Tally(Spread(node, *identity, rewriter));
    }
  }
  return Ok();
}

const Registered kPass(Pass{
    .name = "spread-reductions",
    .doc = "Makes two reductions of a long one with few results, so that the whole GPU shares it.",
    .kind = PassKind::kBackend,
    .level = 2,
    .targets = {"cuda"},
    .stages = {"layout"},
    .order = 800,
    .run = SpreadReductions,
});

}  // namespace
}  // namespace smelt::cuda
