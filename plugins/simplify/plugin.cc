// The plugin `simplify`: rewrites that need no target and keep the model standard ONNX.
//
// Each pass is a file of this folder that registers itself. Most join both the stages "simplify"
// and "combine", which repeat until nothing changes. Those that merge weights join only "combine",
// so that composite operators are recognized first. Within a stage, passes take these places:
//
//     0-99   remove and fold
//   100-199  shapes and data movement
//   200-299  algebra
//   300-399  recognize composite operators
//   400-499  merge into weights

#include "smelt/plugin/registry.h"

namespace smelt::simplify {
namespace {

const Registered kCleanUp(Pipeline{
    .name = "clean-up",
    .doc = "Only removes and folds: every other node stays as the model has it.",
    .text = R"(
      stages {
        name: "clean-up"
        max_rounds: 16
        passes { name: "remove-dead-code" }
        passes { name: "inline-constant-if" }
        passes { name: "remove-no-ops" }
        passes { name: "merge-common-subexpressions" }
        passes { name: "fold-constants" }
      })",
});

}  // namespace
}  // namespace smelt::simplify

SMELT_PLUGIN("simplify", SMELT_VERSION)
