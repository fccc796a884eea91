#include "server/pipeline/job/verify/trials.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <random>
#include <set>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "server/ops/evaluate.h"
#include "server/pipeline/resolve/names.h"

namespace smelt::server {
namespace {

using Sizes = std::map<int64_t, int64_t>;  // by symbol

// Symbols of a first axis get `batch`, and the others `size`. The n-th symbol gets n * `spread`
// more, so that mixing up two of them shows.
struct SizePlan {
  int64_t batch;
  int64_t size;
  int64_t spread;
  int64_t integers;  // they are drawn from [0, integers)
};
// The first three are always tried. The others are for models that need equal or larger sizes.
constexpr SizePlan kPlans[] = {{2, 2, 1, 2},  {1, 1, 0, 2},  {1, 15, 2, 4}, {2, 2, 0, 2},
                               {1, 32, 0, 2}, {2, 64, 0, 2}, {1, 224, 0, 2}};
constexpr size_t kUsualPlans = 3;
constexpr size_t kEnoughTrials = 2;
constexpr int64_t kMaxInputElements = int64_t{1} << 27;

absl::StatusOr<Tensor> ReadGiven(const Value& input, const v1::TensorData& given, Sizes& sizes) {
  const std::vector<int64_t> shape(given.shape().begin(), given.shape().end());
  const Type& type = input.type();
  const std::optional<int64_t> count = ElementCount(shape);
  bool fits = IsPlain(type.element) && given.type() == Name(type.element) && count &&
              ByteSize(type.element, *count) == std::ssize(given.data()) &&
              (!type.shape || type.shape->size() == shape.size());
  for (size_t axis = 0; fits && type.shape && axis < shape.size(); ++axis) {
    const Dim dim = (*type.shape)[axis];
    fits = shape[axis] == (dim.symbol() != nullptr
                               ? sizes.try_emplace(dim.symbol()->id, shape[axis]).first->second
                               : dim.constant());
  }
  if (!fits) {
    return absl::InvalidArgumentError(absl::StrCat("the input \"", input.name, "\" is ",
                                                   type.ToString(), ", but the given value is ",
                                                   given.type(), ToString(ToShape(shape))));
  }
  return Tensor::Copy(type.element, shape, given.data().data());
}

// The standard's distributions differ between libraries, and a seed must mean the same everywhere.
double Draw(ElementType type, int64_t integers, std::mt19937_64& random) {
  if (!IsFloat(type)) return static_cast<double>(random() % (IsInteger(type) ? integers : 2));
  const auto uniform = [&] { return (static_cast<double>(random() >> 11) + 1) * 0x1p-53; };
  const double radius = std::sqrt(-2 * std::log(uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

absl::StatusOr<Tensor> MakeSeeded(const Value& input, const SizePlan& plan, Sizes& sizes,
                                  std::mt19937_64& random) {
  const Type& type = input.type();
  std::vector<int64_t> shape;
  for (const Dim dim : type.shape.value_or(Shape())) {
    const int64_t size = (shape.empty() ? plan.batch : plan.size) + plan.spread * std::ssize(sizes);
    shape.push_back(dim.symbol() != nullptr
                        ? sizes.try_emplace(dim.symbol()->id, size).first->second
                        : dim.constant().value_or(-1));
  }
  const std::optional<int64_t> count = ElementCount(shape);
  if (!type.shape || !IsPlain(type.element) || !count || *count > kMaxInputElements) {
    return absl::UnimplementedError(
        absl::StrCat("no value can be made up for \"", input.name, "\", of ", type.ToString()));
  }
  std::vector<double> values(*count);
  for (double& value : values) value = Draw(type.element, plan.integers, random);
  return Tensor::FromDoubles(type.element, shape, values);
}

// Rewrites rely on the facts, so sizes that break one prove nothing.
absl::Status CheckFacts(const Model& model, const Sizes& sizes) {
  const auto binding = [&](const Symbol& symbol) -> std::optional<int64_t> {
    const auto found = sizes.find(symbol.id);
    return found != sizes.end() ? std::optional(found->second) : std::nullopt;
  };
  for (const Fact& fact : model.dims().facts()) {
    const std::optional<int64_t> a = Evaluate(fact.lhs, binding);
    const std::optional<int64_t> b = Evaluate(fact.rhs, binding);
    if (!a || !b || a == b || (fact.kind == Fact::Kind::kLessEqual && a < b) ||
        (fact.kind == Fact::Kind::kBroadcastable && (a == 1 || b == 1))) {
      continue;
    }
    return absl::InvalidArgumentError(absl::StrCat("the model needs ", fact.ToString()));
  }
  return absl::OkStatus();
}

std::map<std::string, int64_t> NameSizes(const Graph& graph, const Sizes& sizes) {
  std::map<std::string, int64_t> named;
  for (const Value* input : graph.inputs()) {
    const Shape shape = input->type().shape.value_or(Shape());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Symbol* symbol = shape[axis].symbol();
      if (symbol == nullptr || !sizes.contains(symbol->id)) continue;
      named[symbol->name.empty() ? absl::StrCat(input->name, "[", axis, "]") : symbol->name] =
          sizes.at(symbol->id);
    }
  }
  return named;
}

}  // namespace

absl::StatusOr<std::vector<Trial>> MakeTrials(const OpRegistry& ops, const Model& original,
                                              const v1::Verification& request) {
  const std::span<Value* const> inputs = original.graph().inputs();
  std::vector<std::string> names;
  for (const Value* input : inputs) names.push_back(input->name);
  std::vector<Tensor> given(inputs.size());
  Sizes given_sizes;
  for (const auto& [name, data] : request.inputs()) {
    const size_t index = std::ranges::find(names, name) - names.begin();
    if (index == names.size()) return UnknownName("input", name, names);
    ABSL_ASSIGN_OR_RETURN(given[index], ReadGiven(*inputs[index], data, given_sizes));
  }

  std::vector<Trial> trials;
  std::set<std::pair<Sizes, int64_t>> tried;
  absl::Status obstacle;
  std::mt19937_64 random(request.seed());
  for (size_t i = 0; i < std::size(kPlans) && (i < kUsualPlans || trials.size() < kEnoughTrials);
       ++i) {
    Trial trial = {.inputs = given};
    Sizes sizes = given_sizes;
    int64_t integers = 0;
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (given[index].type() != ElementType::kUndefined ||
          inputs[index]->default_value() != nullptr) {
        continue;
      }
      ABSL_ASSIGN_OR_RETURN(trial.inputs[index],
                            MakeSeeded(*inputs[index], kPlans[i], sizes, random));
      if (IsInteger(trial.inputs[index].type())) integers = kPlans[i].integers;
    }
    if (!tried.emplace(sizes, integers).second) continue;

    absl::Status status = CheckFacts(original, sizes);
    if (status.ok()) {
      absl::StatusOr<std::vector<Tensor>> outputs =
          EvaluateGraph(ops, original.graph(), trial.inputs);
      status = outputs.status();
      if (absl::IsUnimplemented(status)) return status;
      trial.expected = std::move(outputs).value_or(std::vector<Tensor>());
    }
    obstacle.Update(status);
    trial.dims = NameSizes(original.graph(), sizes);
    if (status.ok()) trials.push_back(std::move(trial));
  }
  if (!trials.empty()) return trials;
  return absl::Status(
      request.inputs().empty() ? absl::StatusCode::kUnimplemented
                               : absl::StatusCode::kInvalidArgument,
      absl::StrCat("the original does not run on the inputs: ", obstacle.message()));
}

}  // namespace smelt::server
