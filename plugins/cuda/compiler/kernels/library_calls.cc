// The arguments of a MatMulCall or a ConvCall, word by word.

#include <vector>

#include "plugins/cuda/compiler/kernels/templates.h"
#include "plugins/cuda/compiler/kernels/weights.h"
#include "smelt/kit/host/weights.h"
#include "smelt/kit/products/conv.h"
#include "smelt/kit/products/matmul.h"

namespace smelt::cuda {
namespace {

using namespace kit;  // NOLINT(google-build-using-namespace)

Argument Tensor(Value value, Packing packing = {}) {
  if (!value) return {.kind = Argument::Kind::kSize, .size = 0};
  return {.kind = Argument::Kind::kTensor, .value = value, .packing = std::move(packing)};
}

int64_t ElementOf(Value value) {
  const ElementType type = value.element_type();
  if (type == ElementType::kF32) return static_cast<int64_t>(Element::kF32);
  return static_cast<int64_t>(type == ElementType::kF16 ? Element::kF16 : Element::kBF16);
}

// Reads the filters as cuDNN does, so that the bundle has one copy of them.
class SharedFilters : public ConvOperands {
 public:
  SharedFilters(const Region& region, Node conv)
      : ConvOperands(region, conv, WithInnermost(conv.output().rank() - 1, 0)),
        filters_(conv.input(1)) {
    constant_right.reset();
  }

  Packing packing() const { return InLayout(ChannelsLast(filters_.rank())); }

  ir::Expr Right(Elements& elements, const Index& group, const Index& row,
                 const Index& column) const override {
    Kernel& kernel = elements.kernel();
    const Index filter = group * kernel.Size(columns) + column;
    return kernel.Load(kernel.Input(filters_, packing()), filter * kernel.Size(depth) + row);
  }

 private:
  Value filters_;
};

Step CallBefore(Step standby, std::vector<Argument> arguments, const Shape& sizes) {
  for (Dim size : sizes) arguments.push_back({.kind = Argument::Kind::kSize, .size = size});
  standby.launches.insert(
      standby.launches.begin(),
      Launch{.arguments = std::move(arguments), .tasks = 1, .scratch_bytes = 0});
  return standby;
}

// What the Adds after a region's product bring. Each may be null.
struct Addends {
  explicit Addends(const Region& region) {
    for (size_t i = 1; i < region.nodes().size(); ++i) {
      const Node add = region.nodes()[i];
      const Value other = add.input(add.input(0) == region.nodes()[i - 1].output() ? 1 : 0);
      if (add.Is("Add")) (other.is_constant() ? bias : residual) = other;
    }
  }

  Value bias;
  Value residual;
};

int64_t ActivationOf(const Region& region) { return region.node().attribute("activation").Int(0); }

Step MatMulCallStep(const Region& region, const Operands& operands, Argument weights) {
  return CallBefore(
      ProductStep(MatMulCall::kName, region, operands, RowMajor(region.result().rank())),
      {Tensor(operands.dense_left), Tensor(region.node().output()), std::move(weights),
       Tensor(Addends(region).bias)},
      {ElementOf(operands.product), operands.rows, operands.columns, operands.depth,
       ActivationOf(region)});
}

Launch DecodingLaunch(const Region& region, const CodedWeights& operands) {
  Kernel kernel(kWarp);
  Elements elements(kernel, region);
  const Memory decoded = kernel.Workspace(ir::Scalar::kF32);
  kernel.ForEachTask({operands.columns}, [&](const Indices& column) {
    kernel.VectorLoop(operands.depth, kernel.LanesOf(decoded.scalar), [&](const Index& step) {
      kernel.Store(decoded, column[0] * kernel.Size(operands.depth) + step,
                   operands.Right(elements, 0, step, column[0]));
    });
  });
  return kernel.Finish().value();
}

// Many rows repay decoding the weights for the library, into memory that lasts only for the call.
Step CodedCallStep(const Region& region, const CodedWeights& operands) {
  Step step = MatMulCallStep(region, operands, {Argument::Kind::kWorkspace});
  Variant& many_rows = step.variants.emplace_back(
      Variant{.size = Max(kFewRows + 1 - operands.rows, 0),
              .most = 0,
              .launches = std::exchange(step.launches, {}),
              .workspace_bytes = operands.columns * operands.depth * sizeof(float)});
  many_rows.launches.insert(many_rows.launches.begin(), DecodingLaunch(region, operands));
  step.launches.push_back(FewRowsLaunch(region, operands));
  return step;
}

std::optional<Step> MatMulCallStep(const Region& region, Node matmul) {
  if (!MatMulOperands(region, matmul, true).dense_left) return std::nullopt;
  if (CodedWeights::AreIn(matmul)) return CodedCallStep(region, CodedWeights(region, matmul));
  const TurnedWeights operands(region, matmul);
  Step step = MatMulCallStep(region, operands, Tensor(matmul.input(1), TurnedWeights::packing()));
  AddFewRowsVariant(region, operands, step);
  return step;
}

// A single spatial axis becomes the second of two.
std::optional<Step> ConvCallStep(const Region& region, Node conv) {
  const Value x = conv.input(0);
  const Layout layout = ChannelsLast(x.rank());
  const auto [bias, residual] = Addends(region);
  if (!region.IsDense(x, layout) || (residual && !region.IsDense(residual, layout)) ||
      region.WantedLayout().value_or(layout) != layout)
    return std::nullopt;
  Shape sizes = {ElementOf(x)};
  for (Value tensor : {x, conv.output(), conv.input(1)}) {
    sizes = Joined(
        sizes, {tensor.dim(0), tensor.dim(1), x.rank() == 4 ? tensor.dim(2) : 1, tensor.dim(-1)});
  }
  for (const auto& [name, neutral] : {std::pair("pads", 0), {"strides", 1}, {"dilations", 1}}) {
    const std::vector<int64_t> values = conv.attribute(name).Ints();
    sizes = Joined(sizes, x.rank() == 4 ? Shape{values[0], values[1]} : Shape{neutral, values[0]});
  }
  const SharedFilters operands(region, conv);
  return CallBefore(ProductStep(ConvCall::kName, region, operands, layout),
                    {Tensor(region.Outside(x)), Tensor(region.node().output()),
                     Tensor(conv.input(1), operands.packing()), Tensor(bias),
                     Tensor(residual ? region.Outside(residual) : Value())},
                    Joined(sizes, {ActivationOf(region)}));
}

}  // namespace

std::optional<Step> LibraryStep(const Region& region) {
  const std::string_view routine = region.node().attribute("routine").String();
  if (routine == MatMulCall::kName) return MatMulCallStep(region, region.nodes()[0]);
  if (routine == ConvCall::kName) return ConvCallStep(region, region.nodes()[0]);
  return std::nullopt;
}

}  // namespace smelt::cuda
