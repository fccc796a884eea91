// What the passes on shapes and data movement share.
#ifndef PLUGINS_SIMPLIFY_MOVEMENT_SHAPES_H_
#define PLUGINS_SIMPLIFY_MOVEMENT_SHAPES_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "smelt/plugin/builder.h"
#include "smelt/plugin/graph.h"

namespace smelt::simplify {

using Axes = std::vector<int64_t>;

// Counts from the front.
inline int64_t Normalized(int64_t axis, int64_t rank) { return axis < 0 ? axis + rank : axis; }

// A Transpose's permutation; empty if it is implicit and the rank is unknown.
Axes PermOf(Node transpose);
// Transposing by `first` and then by `second`.
Axes Compose(const Axes& first, const Axes& second);
Axes Inverse(const Axes& perm);

template <typename T>
std::vector<T> Permuted(const std::vector<T>& items, const Axes& perm) {
  std::vector<T> result(perm.size());
  for (size_t i = 0; i < perm.size(); ++i) result[i] = items[perm[i]];
  return result;
}

Value TransposeUnlessSorted(Value x, const Axes& perm, Builder& graph);

// Each result depends only on the operands' elements at its place, and all operands broadcast.
bool IsElementwise(Node node);

// Gives its first input another shape, and leaves the elements in their order.
bool IsView(Node node);
// The value before all the views that lead to `value`.
Value SourceOfViews(Value value);

// The sizes that a Reshape with a -1 divides by. It fails if one is zero, so they are not.
Shape DivisorsOf(Node reshape);

// `x` in the shape `to`, by at most one node whose other input is a constant; null if it takes
// more. A -1 is used only beside sizes that cannot be zero or that are among `nonzero`.
Value ViewAs(Value x, const Shape& to, Builder& graph, const Shape& nonzero = {});

// The value that all of `value` repeats: a constant of one element, or null.
Value FillOf(Value value, Builder& graph);

// The constant operands of a Slice, with defaults filled in and axes counted from the front.
struct SliceRanges {
  Axes starts;
  Axes ends;
  Axes axes;
  Axes steps;
};
std::optional<SliceRanges> RangesOf(Node slice);
// Where a Slice of one axis, with a step of 1, begins.
std::optional<Dim> StartOf(Node slice, const std::optional<SliceRanges>& ranges);
Value BuildSlice(Value x, const SliceRanges& ranges, Builder& graph);

}  // namespace smelt::simplify

#endif  // PLUGINS_SIMPLIFY_MOVEMENT_SHAPES_H_
