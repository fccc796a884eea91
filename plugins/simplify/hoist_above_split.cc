// Does once, before a Split, what all its pieces would do after it. These are the steps from a
// packed projection to the heads of attention:
//
//   Reshape(piece, [b, s, h, d]) of each   =>  Split(Reshape(x, [b, s, 3 * h, d]))
//   Transpose(piece, p) of most            =>  Split(Transpose(x, p)), and the rest make up for it
//   Squeeze(piece) of [3, b, h, s, d]      =>  Split of [b, 3 * h, s, d]

#include <algorithm>
#include <optional>
#include <vector>

#include "plugins/simplify/movement/shapes.h"
#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

// A Split whose pieces each have one reader, of one operator.
struct Fan {
  int64_t axis;
  std::vector<Node> readers;
};

// `reader` is the only one of a piece.
std::optional<Fan> FindFan(Node reader) {
  const Node split = reader.input(0).producer();
  if (!split.Is("Split") || split.output_count() < 2 || !split.input(0).has_rank()) {
    return std::nullopt;
  }
  Fan fan = {Normalized(split.attribute("axis").Int(), split.input(0).rank())};
  for (const Value piece : split.outputs()) {
    const Node user = piece.only_user();
    if (!user.Is(reader.type()) || user.input(0) != piece || user.graph() != split.graph() ||
        !user.output().has_rank() || !piece.dim(fan.axis).is_constant()) {
      return std::nullopt;
    }
    fan.readers.push_back(user);
  }
  return fan;
}

Values SplitLike(Value whole, int64_t axis, const std::vector<int64_t>& sizes, Rewriter& graph) {
  return graph.BuildMany("Split", {whole, graph.Ints(sizes)}, {{"axis", axis}}, sizes.size());
}

int64_t PlaceOf(int64_t axis, const std::vector<int64_t>& perm) {
  return std::ranges::find(perm, axis) - perm.begin();
}

// Keeps the axes before `first`. Null unless the others have constant sizes above zero.
Value ReshapeTail(Value x, const Shape& shape, int64_t first, Rewriter& graph) {
  std::vector<int64_t> target(shape.size());
  for (size_t axis = first; axis < shape.size(); ++axis) {
    target[axis] = shape[axis].constant().value_or(0);
    if (target[axis] == 0) return {};
  }
  return graph.Reshape(x, target);
}

Outcome HoistReshapes(Node reshape, Rewriter& graph) {
  const std::optional<Fan> fan = FindFan(reshape);
  const Value whole = reshape.input(0).producer().input(0);
  if (!fan || fan->axis != whole.rank() - 1) return NoMatch();

  // Each piece's last axis must become [count, inner...], with the same inner sizes.
  const Shape shape = reshape.output().shape();
  const Shape outer = whole.shape();
  if (std::ssize(shape) <= whole.rank() ||
      !std::equal(outer.begin(), outer.end() - 1, shape.begin())) {
    return NoMatch();
  }
  std::vector<int64_t> counts;
  Values results;
  int64_t total = 0;
  for (const Node reader : fan->readers) {
    Shape own = reader.output().shape();
    if (own.size() != shape.size() || !own[fan->axis].is_constant()) return NoMatch();
    total += counts.emplace_back(*own[fan->axis].constant());
    own[fan->axis] = shape[fan->axis];
    if (own != shape) return Decline("the pieces are reshaped differently");
    results.push_back(reader.output());
  }
  Shape joined = shape;
  joined[fan->axis] = total;
  const Value reshaped = ReshapeTail(whole, joined, fan->axis, graph);
  return reshaped ? graph.Replace(results, SplitLike(reshaped, fan->axis, counts, graph))
                  : NoMatch();
}

Outcome HoistSqueezes(Node squeeze, Rewriter& graph) {
  const std::optional<Fan> fan = FindFan(squeeze);
  const Node transpose = squeeze.input(0).producer().input(0).producer();
  std::vector<int64_t> perm = transpose.attribute("perm").Ints();
  if (!fan || !transpose.Is("Transpose") || perm.empty()) return NoMatch();
  const Value source = transpose.input(0);
  if (!source.producer().Is("Reshape") || !transpose.output().has_one_use()) return NoMatch();
  Values results;
  for (const Node reader : fan->readers) {
    const std::optional<int64_t> axis = reader.input(1).int_scalar();
    if (axis != fan->axis && axis != fan->axis - source.rank()) return NoMatch();
    results.push_back(reader.output());
  }

  // The axis that is split joins the one that follows it in the source.
  const int64_t parts = perm[fan->axis];
  const std::optional<int64_t> size = source.dim(parts + 1).constant();
  if (!size) return NoMatch();
  Shape joined = source.shape();
  joined[parts + 1] *= joined[parts];
  joined.erase(joined.begin() + parts);
  const Value reshaped = ReshapeTail(source, joined, parts, graph);
  if (!reshaped) return NoMatch();
  perm.erase(perm.begin() + fan->axis);
  for (int64_t& axis : perm) axis -= axis > parts ? 1 : 0;
  return graph.Replace(results, SplitLike(graph.Transpose(reshaped, perm), PlaceOf(parts, perm),
                                          std::vector<int64_t>(results.size(), *size), graph));
}

Outcome HoistTransposes(Node transpose, Rewriter& graph) {
  const std::optional<Fan> fan = FindFan(transpose);
  const std::vector<int64_t> perm = transpose.attribute("perm").Ints();
  if (!fan || perm.empty()) return NoMatch();
  size_t alike = 0;
  std::vector<int64_t> sizes;
  for (const Node reader : fan->readers) {
    const std::vector<int64_t> own = reader.attribute("perm").Ints();
    if (own.size() != perm.size()) return NoMatch();
    alike += own == perm ? 1 : 0;
    sizes.push_back(*reader.input(0).dim(fan->axis).constant());
  }
  if (2 * alike <= fan->readers.size()) return NoMatch();

  const Value whole = graph.Transpose(transpose.input(0).producer().input(0), perm);
  Values pieces = SplitLike(whole, PlaceOf(fan->axis, perm), sizes, graph);
  Values results;
  for (size_t i = 0; i < pieces.size(); ++i) {
    std::vector<int64_t> rest = fan->readers[i].attribute("perm").Ints();
    for (int64_t& axis : rest) axis = PlaceOf(axis, perm);
    if (!std::ranges::is_sorted(rest)) pieces[i] = graph.Transpose(pieces[i], rest);
    results.push_back(fan->readers[i].output());
  }
  return graph.Replace(results, pieces);
}

const Registered kPass(Pass{
    .name = "hoist-above-split",
    .doc = "Reshapes or transposes once before a Split, in place of each of its pieces.",
    .targets = {"onnx"},
    .stages = {"combine"},
    .order = 445,
    .rules = {{"Reshape", HoistReshapes},
              {"Squeeze", HoistSqueezes},
              {"Transpose", HoistTransposes}},
});

}  // namespace
}  // namespace smelt::simplify
