#include "server/pipeline/job/verify/comparison.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/pipeline/job/failure.h"

namespace smelt::server {
namespace {

constexpr double kTolerance = 1e-4;
constexpr double kLooseTolerance = 1e-2;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Difference {
  double relative_l2 = 0;
  double max_absolute = 0;
};

Difference Measure(const Tensor& actual, const Tensor& expected, double tolerance) {
  constexpr Difference kUnlike = {kInfinity, kInfinity};
  if (actual == expected) return {};
  if (actual.type() != expected.type() || actual.shape() != expected.shape() ||
      !IsPlain(expected.type())) {
    return kUnlike;
  }
  const std::vector<double> got = actual.ToDoubles();
  const std::vector<double> want = expected.ToDoubles();
  // Squares of large doubles overflow.
  long double error = 0;
  long double norm = 0;
  Difference difference;
  for (size_t i = 0; i < want.size(); ++i) {
    if (!std::isfinite(got[i]) || !std::isfinite(want[i])) {
      if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
      return kUnlike;
    }
    const double distance = std::abs(got[i] - want[i]);
    difference.max_absolute = std::max(difference.max_absolute, distance);
    error += static_cast<long double>(distance) * distance;
    norm += static_cast<long double>(want[i]) * want[i];
  }
  // Only a loose tolerance covers integers: they are then quantized numbers, not indices.
  const bool must_be_equal = !IsFloat(expected.type()) && tolerance <= kTolerance;
  difference.relative_l2 =
      must_be_equal ? kInfinity : static_cast<double>(std::sqrt(norm > 0 ? error / norm : error));
  return difference;
}

std::string AtSizes(const Trial& trial) {
  if (trial.dims.empty()) return "";
  return absl::StrCat(" at ", absl::StrJoin(trial.dims, ", ", absl::PairFormatter("=")));
}

}  // namespace

absl::Status CompareOnTrials(const Runner& run, std::span<const Trial> trials,
                             const Graph& original, v1::VerificationReport& report) {
  absl::Status verdict;
  double worst = report.tolerance();
  for (const Trial& trial : trials) {
    const absl::StatusOr<std::vector<Tensor>> outputs = run(trial.inputs);
    if (!outputs.ok()) {
      return absl::Status(outputs.status().code(),
                          absl::StrCat("the result does not run", AtSizes(trial), ": ",
                                       outputs.status().message()));
    }
    v1::VerificationRun& entry = *report.add_runs();
    for (const auto& [name, size] : trial.dims) (*entry.mutable_dims())[AsUtf8(name)] = size;
    for (size_t i = 0; i < trial.expected.size(); ++i) {
      const Difference difference = Measure((*outputs)[i], trial.expected[i], report.tolerance());
      v1::OutputError& error = *entry.add_outputs();
      error.set_name(AsUtf8(original.output_info(i).name));
      error.set_relative_l2(difference.relative_l2);
      error.set_max_absolute(difference.max_absolute);
      if (difference.relative_l2 <= worst) continue;
      worst = difference.relative_l2;
      verdict = absl::DataLossError(absl::StrCat(
          "the output \"", error.name(), "\" differs from the original's", AtSizes(trial),
          std::isinf(worst) ? " in its shape, integers, NaNs or infinities"
                            : absl::StrCat(" by a relative error of ", worst,
                                           ", with a tolerance of ", report.tolerance())));
    }
  }
  return verdict;
}

double DefaultTolerance(const Graph& original, v1::Precision precision) {
  const auto is_coarse = [](const Node* node) {
    const auto is_narrow_float = [](const Value* value) {
      return value != nullptr && IsFloat(value->type().element) &&
             BitWidth(value->type().element) < 32;
    };
    return node->Is("QuantizeLinear") || node->Is("DynamicQuantizeLinear") ||
           node->op_type().starts_with("QLinear") ||
           std::ranges::any_of(node->outputs(), is_narrow_float);
  };
  const bool loose =
      precision != v1::PRECISION_UNSPECIFIED || std::ranges::any_of(AllNodes(original), is_coarse);
  return loose ? kLooseTolerance : kTolerance;
}

}  // namespace smelt::server
