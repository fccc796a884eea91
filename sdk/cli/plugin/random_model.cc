#include "sdk/cli/plugin/random_model.h"

#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"

namespace smelt::cli {
namespace {

constexpr uint32_t kInputs = 2;
constexpr uint32_t kValues = 16;

// $0 is a recent value, $1 any value, and $2 a constant. None amplifies a rounding error much.
constexpr const char* kNodes[] = {
    "Abs($0)",        "Neg($0)",          "Relu($0)",      "Tanh($0)",
    "Sigmoid($0)",    "Erf($0)",          "Identity($0)",  "Softmax($0)",
    "Add($0, $1)",    "Add($2, $0)",      "Sub($0, $1)",   "Sub($2, $0)",
    "Mul($0, $1)",    "Mul($0, $2)",      "Div($0, $2)",   "Max($0, $1)",
    "Min($0, $2)",    "MatMul($0, $1)",   "MatMul($0, w)", "Transpose<perm = [0, 2, 1]>($0)",
    "Reshape($0, s)", "Cast<to = 1>($0)",
};
constexpr const char* kConstants[] = {"one", "two", "row", "w"};

}  // namespace

std::string RandomModel(uint32_t seed) {
  std::mt19937 random(seed);
  std::string nodes;
  for (uint32_t value = kInputs; value < kValues; ++value) {
    const char* node = kNodes[random() % std::size(kNodes)];
    const std::string recent = absl::StrCat("v", value - 1 - random() % kInputs);
    const std::string any = absl::StrCat("v", random() % value);
    const char* constant = kConstants[random() % std::size(kConstants)];
    absl::StrAppend(&nodes, "  v", value, " = ", absl::Substitute(node, recent, any, constant),
                    "\n");
  }
  return absl::Substitute(R"(<ir_version: 8, opset_import: ["" : 17]>
random (float[N,4,4] v0, float[N,4,4] v1) => (float[N,4,4] v$0, float[N,4,4] v$1)
<float one = {1}, float two = {2}, float[4] row = {1, -2, 0.5, 3}, int64[3] s = {0, 4, -1},
 float[4,4] w = {1, 2, -1, 0.5, -2, 1, 3, 1, 0.25, -1, 2, -3, 1, 1, -0.5, 2}> {
$2}
)",
                          kValues - 1, kInputs + random() % (kValues - kInputs - 1), nodes);
}

}  // namespace smelt::cli
