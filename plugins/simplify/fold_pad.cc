// Conv(Pad(x, p), w)  =>  Conv(x, w, pads = p)
//
// The border must hold what the reader's own padding stands for: zeros for Conv and AveragePool,
// and for MaxPool a number that never wins.

#include <algorithm>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

// The amounts in the order of a `pads` attribute, if only spatial axes grow.
std::optional<std::vector<int64_t>> SpatialPads(Node pad) {
  const int64_t rank = pad.input(0).rank();
  const std::optional<std::vector<int64_t>> amounts = pad.input(1).ints();
  const std::optional<std::vector<int64_t>> axes = pad.input(3).ints();
  if (rank < 3 || !amounts || (pad.input(3) && !axes)) return std::nullopt;
  const int64_t count = axes ? std::ssize(*axes) : rank;
  if (std::ssize(*amounts) != 2 * count) return std::nullopt;

  std::vector<int64_t> spatial(2 * (rank - 2));
  for (int64_t i = 0; i < 2 * count; ++i) {
    const int64_t amount = (*amounts)[i];
    if (amount == 0) continue;
    int64_t axis = axes ? (*axes)[i % count] : i % count;
    if (axis < 0) axis += rank;
    if (amount < 0 || axis < 2 || axis >= rank) return std::nullopt;
    spatial[i / count * (rank - 2) + axis - 2] = amount;
  }
  return spatial;
}

bool BorderIsNeutral(Node pad, Node reader) {
  const std::optional<double> fill = pad.input(2) ? pad.input(2).scalar() : 0.0;
  if (!fill || pad.attribute("mode").String("constant") != "constant") return false;
  if (!reader.Is("MaxPool")) return *fill == 0;
  return *fill == -std::numeric_limits<double>::infinity() ||
         (*fill <= 0 && pad.input(0).producer().Is("Relu"));
}

Outcome CheckPool(Node pool, const std::vector<int64_t>& pads) {
  if (pool.attribute("ceil_mode").Int() != 0) {
    return Decline("with ceil_mode, no window may start in the padding");
  }
  if (pool.output(1)) return Decline("the indices count the border");
  const auto any_above = [&](std::string_view name, int64_t limit) {
    return std::ranges::any_of(pool.attribute(name).Ints(), [&](int64_t n) { return n > limit; });
  };
  if (pool.Is("AveragePool") && pool.attribute("count_include_pad").Int() == 0 &&
      any_above("pads", 0)) {
    return Decline("the average leaves out its own padding");
  }
  const std::vector<int64_t> kernel = pool.attribute("kernel_shape").Ints();
  for (size_t i = 0; i < pads.size(); ++i) {
    if (any_above("dilations", 1) || kernel.empty() || pads[i] >= kernel[i % kernel.size()]) {
      return Decline("a window could lie wholly in the padding");
    }
  }
  return Ok();
}

Outcome FoldPad(Node reader, Rewriter& graph) {
  const Node pad = reader.input(0).producer();
  if (!pad.Is("Pad")) return NoMatch();
  if (!BorderIsNeutral(pad, reader)) return Decline("the border is not the reader's own kind");
  std::optional<std::vector<int64_t>> pads = SpatialPads(pad);
  if (!pads) return Decline("the Pad does more than widen spatial axes by constants");
  if (reader.attribute("auto_pad").String().starts_with("SAME")) {
    return Decline("the reader pads by the size of its input");
  }
  const std::vector<int64_t> own = reader.attribute("pads").Ints();
  for (size_t i = 0; i < own.size() && i < pads->size(); ++i) (*pads)[i] += own[i];
  if (!reader.Is("Conv")) SMELT_TRY(CheckPool(reader, *pads));

  Attributes changes = {{"pads", *pads}, Attribute::Without("auto_pad")};
  if (reader.Is("AveragePool")) changes.emplace_back("count_include_pad", 1);
  Values inputs = reader.inputs();
  inputs[0] = pad.input(0);
  return graph.Replace(reader, graph.Clone(reader, inputs, changes));
}

const Registered kPass(Pass{
    .name = "fold-pad",
    .doc = "Merges a Pad into the padding of the convolution or pool that reads it.",
    .stages = {"simplify", "combine"},
    .order = 230,
    .rules = {{{"Conv", "AveragePool", "MaxPool"}, FoldPad}},
});

}  // namespace
}  // namespace smelt::simplify
