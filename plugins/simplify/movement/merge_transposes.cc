// Transpose(Transpose(x, p), q)  =>  Transpose(x, p o q)
//
// Also where the leading axes are flattened only for the Transpose, as in k^T of attention:
//
//   [b, h, s, d] -Reshape-> [b*h, s, d] -Transpose-> [b*h, d, s] -Reshape-> [b, h, d, s]

#include <optional>
#include <vector>

#include "plugins/simplify/movement/shapes.h"
#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

Outcome MergePair(Node outer, Rewriter& graph) {
  const Node inner = outer.input(0).producer();
  if (!inner.Is("Transpose") || !outer.output().has_rank()) return NoMatch();
  const Axes perm = Compose(PermOf(inner), PermOf(outer));
  return graph.Replace(outer, TransposeUnlessSorted(inner.input(0), perm, graph));
}

// For each axis of `merged`, the axes of `shape` that it is the product of.
std::optional<std::vector<Axes>> Groups(const Shape& shape, const Shape& merged) {
  std::vector<Axes> groups;
  int64_t axis = 0;
  for (const Dim size : merged) {
    Axes& group = groups.emplace_back();
    for (Dim product = 1; group.empty() || product != size; product *= shape[axis++]) {
      if (axis == std::ssize(shape)) return std::nullopt;
      group.push_back(axis);
    }
  }
  return axis == std::ssize(shape) ? std::optional(groups) : std::nullopt;
}

Outcome MergeBetweenViews(Node last, Rewriter& graph) {
  const Node transpose = last.input(0).producer();
  const Node first = transpose.input(0).producer();
  if (!transpose.Is("Transpose") || !IsView(first) || !last.output().has_rank()) return NoMatch();
  const Value x = first.input(0);
  const auto groups = Groups(x.shape(), first.output().shape());
  if (!groups || !first.output().has_rank() || x.rank() != last.output().rank()) return NoMatch();
  Axes perm;
  for (const Axes& group : Permuted(*groups, PermOf(transpose))) {
    perm.insert(perm.end(), group.begin(), group.end());
  }
  if (Permuted(x.shape(), perm) != last.output().shape()) return NoMatch();
  if (!transpose.output().has_one_use()) return Decline("the Transpose has another reader");
  return graph.Replace(last, TransposeUnlessSorted(x, perm, graph));
}

const Registered kPass(Pass{
    .name = "merge-transposes",
    .doc = "Merges Transposes that follow each other, and one between two Reshapes.",
    .stages = {"simplify", "combine"},
    .order = 128,
    .rules = {{"Transpose", MergePair}, {{"Reshape", "Unsqueeze"}, MergeBetweenViews}},
});

}  // namespace
}  // namespace smelt::simplify
