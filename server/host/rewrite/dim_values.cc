#include "server/host/rewrite/dim_values.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"

namespace smelt::server {
namespace {

constexpr int64_t kFirstOpsetWithShapeRange = 15;

// Every value here has rank 1.
class Speller {
 public:
  explicit Speller(Draft& draft) : draft_(draft), model_(draft.session().model) {}

  absl::StatusOr<Value*> Vector(std::span<const Dim> elements) {
    std::vector<Value*> parts;
    while (!elements.empty()) {
      const auto constants = std::ranges::find_if_not(elements, &Dim::is_constant);
      const Axes axes = LongestAxes(elements);
      size_t taken = constants - elements.begin();
      if (taken > 0 && taken >= axes.count) {
        parts.push_back(Constant(*ToConstants(elements.first(taken))));
      } else {
        taken = std::max<size_t>(axes.count, 1);
        ABSL_ASSIGN_OR_RETURN(parts.emplace_back(), taken > 1 ? Read(axes) : Single(elements[0]));
      }
      elements = elements.subspan(taken);
    }
    if (parts.size() == 1) return parts[0];
    return Op("Concat", std::move(parts), {{"axis", int64_t{0}}});
  }

  Value* Constant(const std::vector<int64_t>& values) {
    return model_.NewConstant(Tensor::Ints(values));
  }

  absl::StatusOr<Value*> Op(std::string op_type, std::vector<Value*> inputs,
                            Attributes attributes = {}) {
    ABSL_ASSIGN_OR_RETURN(
        const std::vector<Value*> outputs,
        draft_.Build({std::move(op_type), std::move(inputs), std::move(attributes)}));
    return outputs[0];
  }

 private:
  // Consecutive axes of an input.
  struct Axes {
    Value* input = nullptr;
    int64_t first = 0;
    size_t count = 0;
  };

  Axes LongestAxes(std::span<const Dim> elements) const {
    Axes best;
    for (Value* input : model_.graph().inputs()) {
      const std::optional<Shape>& shape = input->type().shape;
      for (int64_t first = 0; shape && first < std::ssize(*shape); ++first) {
        const auto end = std::ranges::mismatch(elements, std::span(*shape).subspan(first)).in1;
        const size_t count = end - elements.begin();
        if (count > best.count) best = {input, first, count};
      }
    }
    return best;
  }

  absl::StatusOr<Value*> Read(const Axes& axes) {
    if (axes.count == axes.input->type().shape->size()) return Op("Shape", {axes.input});
    const int64_t end = axes.first + axes.count;
    if (model_.opset() >= kFirstOpsetWithShapeRange) {
      return Op("Shape", {axes.input}, {{"start", axes.first}, {"end", end}});
    }
    ABSL_ASSIGN_OR_RETURN(Value * shape, Op("Shape", {axes.input}));
    return Op("Slice", {shape, Constant({axes.first}), Constant({end})});
  }

  absl::StatusOr<Value*> Single(Dim dim) {
    if (!built_.contains(dim)) {
      ABSL_ASSIGN_OR_RETURN(Value * value, Spell(dim));
      built_[dim] = value;
    }
    return built_[dim];
  }

  absl::StatusOr<Value*> Spell(Dim dim) {
    if (dim.is_constant()) return Constant({*dim.constant()});
    if (const Axes axes = LongestAxes({&dim, 1}); axes.count == 1) return Read(axes);
    if (dim.kind() == Dim::Kind::kSymbol) {
      return absl::FailedPreconditionError("a size does not follow from the inputs' shapes");
    }
    ABSL_ASSIGN_OR_RETURN(Value * lhs, Single(dim.lhs()));
    ABSL_ASSIGN_OR_RETURN(Value * rhs, Single(dim.rhs()));
    switch (dim.kind()) {
      case Dim::Kind::kAdd:
        return Op("Add", {lhs, rhs});
      case Dim::Kind::kMul:
        return Op("Mul", {lhs, rhs});
      case Dim::Kind::kMod:
        return Op("Mod", {lhs, rhs});
      case Dim::Kind::kMin:
        return Op("Min", {lhs, rhs});
      case Dim::Kind::kMax:
        return Op("Max", {lhs, rhs});
      case Dim::Kind::kFloorDiv:
        // Div rounds towards zero, so with other signs the remainder goes first.
        if (dim.lhs().range().min < 0 || dim.rhs().range().min < 0) {
          ABSL_ASSIGN_OR_RETURN(Value * remainder, Op("Mod", {lhs, rhs}));
          ABSL_ASSIGN_OR_RETURN(lhs, Op("Sub", {lhs, remainder}));
        }
        return Op("Div", {lhs, rhs});
      default: {
        ABSL_ASSIGN_OR_RETURN(Value * is_one, Op("Equal", {lhs, Constant({1})}));
        return Op("Where", {is_one, rhs, lhs});
      }
    }
  }

  Draft& draft_;
  Model& model_;
  std::map<Dim, Value*, Dim::Order> built_;
};

}  // namespace

absl::StatusOr<Value*> BuildFromShapes(Draft& draft, std::span<const Dim> elements,
                                       std::span<const int64_t> shape) {
  const std::vector<int64_t> sizes(shape.begin(), shape.end());
  if (const std::optional<std::vector<int64_t>> values = ToConstants(elements)) {
    return draft.session().model.NewConstant(Tensor::Of(sizes, *values));
  }
  Speller speller(draft);
  ABSL_ASSIGN_OR_RETURN(Value * vector, speller.Vector(elements));
  if (shape.size() == 1) return vector;
  if (shape.empty()) return speller.Op("Squeeze", {vector, speller.Constant({0})});
  return speller.Op("Reshape", {vector, speller.Constant(sizes)});
}

}  // namespace smelt::server
