// Sets aside, before the general fusion, what cuBLASLt and cuDNN compute:
//
//   MatMul by weights - Add of a bias? - (Relu or the tanh form of Gelu)?
//   Conv by weights - (Add of a bias - Add of a residual? - Relu?)?
//
// What else follows them then fuses with its own users, as a residual Add with its norm.

#include <algorithm>
#include <vector>

#include "plugins/cuda/compiler/kernels/weights.h"
#include "plugins/cuda/compiler/padding.h"
#include "plugins/cuda/module/calls.h"
#include "smelt/kit/products/conv.h"
#include "smelt/plugin/pass.h"

namespace smelt::cuda {
namespace {

constexpr int64_t kFewestChannels = 4;
constexpr int kStepsToAConv = 3;

Outcome HasWeights(Node node) {
  const Value weights = node.input(1);
  if (!weights.is_constant() || weights.element_count() == 0) return Decline("it has no weights");
  const ElementType type = weights.element_type();
  return type == ElementType::kF32 || type == ElementType::kF16 || type == ElementType::kBF16
             ? Ok()
             : Decline("its type is not f32, f16 or bf16");
}

// The only user, and its other operand.
std::pair<Node, Value> Next(Node node) {
  const Node user = node.output().only_user();
  if (user.graph() != node.graph() || !SameShape(user.output(), node.output())) return {};
  return {user, user.input(user.input(0) == node.output() ? 1 : 0)};
}

// Adds the next node if that adds a constant along this axis alone.
bool TakeBias(std::vector<Node>& nodes, int64_t axis) {
  const Value y = nodes.back().output();
  const auto [add, bias] = Next(nodes.back());
  const bool is_bias = add.Is("Add") && bias.is_constant() &&
                       bias.dim(axis - y.rank()) == y.dim(axis) &&
                       Product(bias.shape()) == y.dim(axis);
  if (is_bias) nodes.push_back(add);
  return is_bias;
}

// These epilogues promise nothing about NaN.
Activation TakeActivation(std::vector<Node>& nodes, bool has_gelu, const Rewriter& graph) {
  const auto [user, other] = Next(nodes.back());
  const bool is_relu = user.Is("Max") && user.input_count() == 2 && other.scalar() == 0.0;
  const bool is_gelu =
      has_gelu && user.Is("Gelu") && user.attribute("approximate").String() == "tanh";
  if (graph.level() < 2 || !(is_relu || is_gelu)) return Activation::kNone;
  nodes.push_back(user);
  return is_relu ? Activation::kRelu : Activation::kTanhGelu;
}

Outcome CallCublas(Node matmul, Rewriter& graph) {
  if (!CodedWeights::AreIn(matmul)) {
    SMELT_TRY(HasWeights(matmul));
    if (matmul.input(1).rank() != 2) return Decline("its weights are several matrices");
  }
  // cuBLASLt is known to refuse some of these.
  if (matmul.input(0).dim(-1) == 1 || matmul.output().dim(-1) == 1)
    return Decline("its weights are a vector");
  std::vector<Node> nodes = {matmul.Is("MatMul") ? PadForTensorCores(matmul, graph) : matmul};
  TakeBias(nodes, nodes[0].output().rank() - 1);
  const Activation activation = TakeActivation(nodes, /*has_gelu=*/true, graph);
  return graph.Fuse(nodes, {{"routine", MatMulCall::kName},
                            {"row_major", true},
                            {"activation", static_cast<int64_t>(activation)}});
}

bool IsConvolution(Node node) {
  return node.Is("Conv") || node.attribute("routine").String() == ConvCall::kName;
}

// So that it will have its channels innermost.
bool IsNextToAConv(Value value) {
  if (value.is_graph_input() || value.is_graph_output()) return false;
  Node source = value.producer();
  for (int step = 0; step < kStepsToAConv && source.IsAny({"Add", "Max"}); ++step)
    source = source.input(0).producer();
  return IsConvolution(source) ||
         std::ranges::any_of(value.uses(), [](const Use& use) { return IsConvolution(use.node); });
}

void TakeResidual(std::vector<Node>& nodes) {
  const auto [add, other] = Next(nodes.back());
  if (add.Is("Add") && !other.is_constant() && SameShape(other, add.output()) &&
      IsNextToAConv(other))
    nodes.push_back(add);
}

Outcome CallCudnn(Node conv, Rewriter& graph) {
  SMELT_TRY(HasWeights(conv));
  const std::vector<int64_t> pads = conv.attribute("pads").Ints();
  const size_t axes = pads.size() / 2;
  if (axes > 2) return Decline("it has more than two spatial axes");
  if (!std::equal(pads.begin(), pads.begin() + axes, pads.begin() + axes))
    return Decline("its padding is uneven");
  if (kit::IsDepthwise(conv)) return Decline("it is depthwise");
  conv = PadForTensorCores(conv, graph);
  if (Typical(conv.input(0).dim(1)) < kFewestChannels) return Decline("it has few channels");

  std::vector<Node> nodes = {conv};
  Activation activation = Activation::kNone;
  if (TakeBias(nodes, 1)) {
    TakeResidual(nodes);
    activation = TakeActivation(nodes, /*has_gelu=*/false, graph);
  }
  // A model's input and output are row-major, so a copy turns them.
  if (conv.input(0).is_graph_input())
    SMELT_TRY(graph.SetInput(conv, 0, graph.Build("Identity", {conv.input(0)})));
  const Value result = nodes.back().output();
  for (const Use& use : result.uses()) {
    if (!use.node) SMELT_TRY(graph.ReplaceUse(use, graph.Build("Identity", {result})));
  }
  return graph.Fuse(nodes, {{"routine", ConvCall::kName},
                            {"channels_last", true},
                            {"activation", static_cast<int64_t>(activation)}});
}

const Registered kPass(Pass{
    .name = "call-nvidia-libraries",
    .doc = "Gives products with weights to cuBLASLt, and convolutions to cuDNN.",
    .kind = PassKind::kBackend,
    .targets = {"cuda"},
    .stages = {"fuse"},
    .order = 950,
    .rules = {{{"MatMul", "smelt.BlockMatMul"}, CallCublas}, {"Conv", CallCudnn}},
});

}  // namespace
}  // namespace smelt::cuda
