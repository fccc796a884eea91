// x / sqrt(mean(x^2) + epsilon)      =>  RMSNormalization(x, ones)
// RMSNormalization(x, ones) * scale  =>  RMSNormalization(x, scale)
//
// The first formula is also the second half of a layer normalization, so that pass comes first.

#include "plugins/simplify/recognize/statistics.h"
#include "smelt/plugin/pass.h"

namespace smelt::simplify {
namespace {

constexpr std::string_view kOp = "RMSNormalization";

Outcome RecognizeCore(Node root, Rewriter& graph) {
  if (!RootMeanSquare::MayEndAt(root)) return NoMatch();
  Capture x;
  RootMeanSquare parts;
  SMELT_TRY(Match(root, parts.Normalizing(x)));
  return ReplaceByNormalization(root, kOp, *x, parts, graph);
}

Outcome RecognizeScale(Node product, Rewriter& graph) { return AbsorbScale(product, kOp, graph); }

const Registered kPass(Pass{
    .name = "recognize-rms-normalization",
    .doc = "Turns the formula of RMSNormalization into the operator (opset 23).",
    .level = 2,
    .stages = {"simplify"},
    .order = 311,
    .rules = {{{"Div", "Mul"}, RecognizeCore}, {"Mul", RecognizeScale}},
});

}  // namespace
}  // namespace smelt::simplify
