// What the recognizers of softmax and of the normalizations share.
#ifndef PLUGINS_SIMPLIFY_RECOGNIZE_STATISTICS_H_
#define PLUGINS_SIMPLIFY_RECOGNIZE_STATISTICS_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "smelt/plugin/pattern.h"
#include "smelt/plugin/rewriter.h"

namespace smelt::simplify {

// A reduction of `x` over constant axes that keeps them.
Pattern Statistic(std::string_view op, const Pattern& x);
// The axes of such a reduction: sorted, and counted from the end as negative numbers.
std::vector<int64_t> ReducedAxes(Node reduction);

// The parts of x / sqrt(mean(x^2) + epsilon).
struct RootMeanSquare {
  // Rules out most products, far more cheaply than building the pattern.
  static bool MayEndAt(Node root);
  // `x` appears more than once in it, so its leaves must be captures.
  Pattern Normalizing(const Pattern& x);

  Capture mean_square;
  Capture epsilon;
};

// Replaces `root` by the normalization `op` of `x`, with a scale of ones.
Outcome ReplaceByNormalization(Node root, std::string_view op, Value x, const RootMeanSquare& parts,
                               Rewriter& graph);

// op(x, ones) * scale  =>  op(x, scale)
Outcome AbsorbScale(Node product, std::string_view op, Rewriter& graph);

// `operand` with exactly the normalized axes of `normalization`; null if it has another shape.
Value AsParameterOf(Node normalization, Value operand, Rewriter& graph);

}  // namespace smelt::simplify

#endif  // PLUGINS_SIMPLIFY_RECOGNIZE_STATISTICS_H_
