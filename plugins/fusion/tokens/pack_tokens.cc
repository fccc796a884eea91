// In a padded batch that is pooled, no output depends on the padding. The layers then compute one
// row of the tokens that the masks let through, and only attention sees sentences:
//
//   a a a . .
//   b b b b b   =>   a a a b b b b b c
//   c . . . .
//
// A sentence's first token always counts, so its padding can be filled with its own tokens.

#include "plugins/fusion/tokens/masks.h"
#include "plugins/fusion/tokens/narrowing.h"
#include "smelt/kit/tensor.h"
#include "smelt/plugin/pass.h"

namespace smelt::fusion {
namespace {

Narrowing ToTokens(Tokens tokens, const Values& masks, Rewriter& graph) {
  const Shape grid = {tokens.batch, tokens.length};
  const Value positions = graph.Build("smelt.Iota", {graph.Dims({tokens.length})});
  Value counts = graph.Build("Equal", {positions, graph.Int(0)});
  for (Value mask : masks) counts = graph.Build("Or", {counts, mask});
  counts = graph.ReshapeTo(graph.Build("Expand", {counts, graph.Dims(grid)}), {Product(grid)});

  const Value sources = graph.Build("NonZero", {counts});
  const Value so_far = graph.Build("CumSum", {graph.Cast(counts, ElementType::kI64), graph.Int(0)});
  const Value places = graph.ReshapeTo(graph.Sub(so_far, graph.Int(1)), grid);
  const auto pick = [=, &graph](Value x) {
    const Shape rows = kit::Joined({Product(grid)}, kit::Slice(x.shape(), 2, x.rank()));
    return graph.Build("Gather", {graph.ReshapeTo(x, rows), sources}, {{"axis", 0}});
  };
  const auto spread = [=, &graph](Value row, const Shape& shape) {
    return graph.ReshapeTo(graph.Build("Gather", {row, places}, {{"axis", 1}}), shape);
  };
  return {pick, spread};
}

Outcome PackTokens(Graph graph, Rewriter& rewriter) {
  if (graph.owner()) return Ok();
  const auto pooled = [](const Masks& masks, const Use& use) {
    return masks.IsGated(use) || TakesFirstToken(use) ? std::optional(TokenAxes()) : std::nullopt;
  };
  Masks masks(graph);
  for (Tokens tokens : TokensRead(graph, [&](const Use& use) { return pooled(masks, use); })) {
    const PartlyRead values = FindPartlyRead(graph, tokens, [&](const Use& use) {
      const std::optional<TokenAxes> axes = pooled(masks, use);
      return axes ? axes : masks.KeyAxes(use);
    });
    if (!HasLayers(values)) continue;
    const Narrowing packing = ToTokens(tokens, masks.LetThrough(values, rewriter), rewriter);
    SMELT_TRY(Narrow(graph, values, packing, rewriter));
    masks = Masks(graph);
  }
  return Ok();
}

const Registered kPass(Pass{
    .name = "pack-tokens",
    .doc = "Computes no padded token where no output depends on it.",
    .kind = PassKind::kBackend,
    .level = 2,
    .targets = {"cpu"},
    .stages = {"layout"},
    .order = 2,
    .run = PackTokens,
});

}  // namespace
}  // namespace smelt::fusion
