// --precision f16. For a CPU, only the weights are rounded: the backend then stores them in 16
// bits, and still computes in f32. An ONNX model, or a backend that fuses "halves", gets f16
// tensors from each layer on, as far as that is safe. Such a backend gets bf16 in the same way:
//
//   Relu(Conv(x, w))  =>  Cast(Relu(Conv(Cast(x, f16), w16)), f32)
//
// A node stays in f32 if the samples take one of its values near either end of the range of f16, or
// if a constant beyond that range can reach it, as a mask's does on inputs with padding.

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <unordered_set>

#include "plugins/quantize/constants.h"
#include "plugins/quantize/integers/dequantized.h"
#include "plugins/quantize/narrow/layer.h"
#include "plugins/quantize/narrow/plan.h"
#include "plugins/quantize/narrow/statistics.h"

namespace smelt::quantize {
namespace {

constexpr ElementType kF16 = ElementType::kF16;
constexpr ElementType kF32 = ElementType::kF32;
constexpr float kLargest = 65504;
constexpr float kSmallestNormal = 0x1p-14F;
// By how much other inputs may pass the samples.
constexpr float kHeadroom = 16;

bool IsF32(Value value) { return value.element_type() == kF32; }

float PeakOf(Value constant, Builder& graph) {
  float peak = 0;
  for (const float x : Read<float>(constant, graph)) peak = std::max(peak, std::abs(x));
  return peak;
}

bool Fits(float peak, float headroom) {
  return peak == 0 || (peak * headroom <= kLargest && peak >= kSmallestNormal * headroom);
}

// Those that lose nothing but their last bits. Sums over long axes, powers and quotients are not.
bool CanFollow(Node node) {
  if (node.IsAny({"Mul", "Div"}))
    return node.input(1).is_constant() || (node.Is("Mul") && node.input(0) != node.input(1));
  if (node.Is("Attention")) return !IsF32(node.input(3));
  return node.IsAny({"Add",         "AveragePool",   "Clip",
                     "Concat",      "ConvTranspose", "DepthToSpace",
                     "Erf",         "Expand",        "Flatten",
                     "Gather",      "Gelu",          "GlobalAveragePool",
                     "HardSigmoid", "HardSwish",     "LayerNormalization",
                     "LeakyRelu",   "MatMul",        "MaxPool",
                     "Neg",         "Pad",           "RMSNormalization",
                     "Relu",        "Reshape",       "RotaryEmbedding",
                     "Sigmoid",     "Slice",         "Split",
                     "Squeeze",     "Sub",           "Swish",
                     "Tanh",        "Transpose",     "Unsqueeze"});
}

// The sums and choices on the way to a Softmax. They may take a mask that is an input of the model.
std::unordered_set<Value> MaskedScores(Graph graph) {
  std::unordered_set<Value> scores;
  std::unordered_set<Value> masked;
  for (Node node : graph.nodes() | std::views::reverse) {
    const OpClass of = node.op_class();
    const bool passes_on = of == OpClass::kElementwise || of == OpClass::kMovement;
    if (!node.IsAny({"LogSoftmax", "Softmax"}) && !(passes_on && scores.contains(node.output())))
      continue;
    if (node.IsAny({"Add", "Sub", "Where"})) masked.insert(node.output());
    for (Value input : node.inputs()) scores.insert(input);
  }
  return masked;
}

// The values that may be far larger than the samples show.
std::unordered_set<Value> Unbounded(Graph graph, Builder& builder) {
  std::unordered_set<Value> unbounded = MaskedScores(graph);
  for (Node node : graph.nodes()) {
    const auto is_unbounded = [&](Value x) {
      return x.is_constant() ? IsF32(x) && PeakOf(x, builder) > kLargest : unbounded.contains(x);
    };
    if (node.IsAny({"Attention", "Sigmoid", "Softmax", "Tanh"}) ||
        std::ranges::none_of(node.inputs(), is_unbounded)) {
      continue;
    }
    for (Value output : node.outputs()) {
      if (IsFloat(output.element_type())) unbounded.insert(output);
    }
  }
  return unbounded;
}

class Halves {
 public:
  Halves(Graph graph, ElementType type, Plan& plan, Rewriter& rewriter)
      : graph_(graph), type_(type), plan_(plan), rewriter_(rewriter) {}

  Outcome Add(const std::vector<Layer>& layers) {
    std::map<Node, size_t> layer_of;  // That a node is, or follows.
    for (const Layer& layer : layers) layer_of[layer.node] = &layer - layers.data();
    SMELT_TRY(Observe(layer_of));
    std::vector<Plan::Changes> changes(layers.size());
    for (Node node : graph_.nodes()) {
      std::optional<size_t> owner;
      for (Value input : CanFollow(node) ? node.inputs() : Values()) {
        if (IsF32(input) && layer_of.contains(input.producer())) owner = layer_of[input.producer()];
      }
      if (const auto own = layer_of.extract(node)) owner = own.mapped();
      if (!owner || !IsSafe(node)) continue;
      layer_of[node] = *owner;
      changes[*owner].push_back(plan_.Replace(node, [this, node] { return InHalves(node); }));
    }
    for (size_t i = 0; i < layers.size(); ++i) {
      if (changes[i].empty()) {
        rewriter_.Tally(Decline("its values would not fit f16"));
      } else {
        plan_.AddLayer(layers[i].node, layers[i].channels * layers[i].depth,
                       {{type_ == kF16 ? "f16" : "bf16", changes[i]}});
      }
    }
    return Ok();
  }

 private:
  static Values FloatsOf(Node node) {
    Values values = node.inputs();
    for (Value output : node.outputs()) values.push_back(output);
    std::erase_if(values, [](Value value) { return !IsF32(value); });
    return values;
  }

  Outcome Observe(const std::map<Node, size_t>& layers) {
    unbounded_ = Unbounded(graph_, rewriter_);
    if (type_ != kF16) return Ok();
    Values values;
    for (Node node : graph_.nodes()) {
      for (Value value : CanFollow(node) || layers.contains(node) ? FloatsOf(node) : Values()) {
        if (!value.is_constant()) values.push_back(value);
      }
    }
    const Outcome observed = FindPeaks(values, rewriter_, peaks_);
    if (observed.ok()) return Ok();
    return Refuse("the model has to run, to show what would overflow f16: " + observed.reason() +
                  "; give it inputs with --calibrate or --verify-input");
  }

  bool IsSafe(Node node) const {
    const auto is_tiny = [](float x) { return std::abs(x) < kSmallestNormal; };
    if (type_ == kF16 && node.Is("Div") &&
        std::ranges::any_of(Read<float>(node.input(1), rewriter_), is_tiny))
      return false;
    return IsF32(node.output()) && std::ranges::all_of(FloatsOf(node), [&](Value value) {
             if (unbounded_.contains(value)) return false;
             if (type_ != kF16) return true;
             return value.is_constant() ? Fits(PeakOf(value, rewriter_), 1)
                                        : Fits(peaks_.at(value), kHeadroom);
           });
  }

  Value Narrowed(Value value) {
    const Node cast = value.producer();
    if (cast.Is("Cast") && cast.input(0).element_type() == type_) return cast.input(0);
    Value& known = narrowed_[value];
    if (!known.is_constant() && !known.producer().is_live()) known = rewriter_.Cast(value, type_);
    return known;
  }

  Values InHalves(Node node) {
    Values inputs = node.inputs();
    for (Value& input : inputs) input = IsF32(input) ? Narrowed(input) : input;
    Values outputs = rewriter_.CloneMany(node, inputs);
    for (Value& output : outputs) {
      if (output.element_type() == type_) output = rewriter_.Cast(output, kF32);
    }
    return outputs;
  }

  Graph graph_;
  ElementType type_;
  Plan& plan_;
  Rewriter& rewriter_;
  std::unordered_set<Value> unbounded_;
  ByValue<float> peaks_;
  ByValue<Value> narrowed_;
};

void RoundWeights(const std::vector<Layer>& layers, Plan& plan, Rewriter& graph) {
  ByValue<Value> rounded;
  for (const Layer& layer : layers) {
    const size_t index = layer.kind == Layer::Kind::kTable ? 0 : 1;
    const Value given = layer.node.input(index);
    const Value weights = given.is_constant() ? given : graph.Evaluate(given.producer())[0];
    if (!weights) graph.Discard();
    if (!weights || !Fits(PeakOf(weights, graph), 1)) continue;
    const Value halves =
        rounded.try_emplace(given, graph.Cast(graph.Cast(weights, kF16), kF32)).first->second;
    const size_t change = plan.Replace(layer.node, [&graph, node = layer.node, index, halves] {
      Values inputs = node.inputs();
      inputs[index] = halves;
      return Values{graph.Clone(node, inputs)};
    });
    plan.AddLayer(layer.node, layer.channels * layer.depth, {{"f16", {change}}});
  }
}

std::vector<Layer> F32Layers(Graph graph, Rewriter& rewriter) {
  std::vector<Layer> layers = FindLayers(graph, rewriter);
  std::erase_if(layers, [](const Layer& layer) { return !IsF32(layer.node.output()); });
  return layers;
}

Outcome ToF16(Graph graph, Rewriter& rewriter) {
  const std::vector<Layer> layers = F32Layers(graph, rewriter);
  Plan plan(graph, rewriter);
  Halves halves(graph, kF16, plan, rewriter);
  if (rewriter.is_compiling()) {
    RoundWeights(layers, plan, rewriter);
  } else if (!layers.empty() && plan.can_run()) {
    SMELT_TRY(halves.Add(layers));
  } else if (!layers.empty()) {
    rewriter.Warn("layers within If and Loop cannot be observed, and so stay in f32");
  }
  return plan.Carry();
}

// What stays in f32 the backend may still round by itself, so nothing here is a refusal.
Outcome ToHalves(Graph graph, Rewriter& rewriter) {
  const std::vector<Layer> layers = F32Layers(graph, rewriter);
  Plan plan(graph, rewriter);
  if (layers.empty() || !plan.can_run()) return Ok();
  Halves halves(graph, rewriter.precision() == "f16" ? kF16 : ElementType::kBF16, plan, rewriter);
  if (const Outcome added = halves.Add(layers); !added.ok()) {
    rewriter.Warn("tensors stay in f32: " + added.reason());
    rewriter.Discard();
  }
  return plan.has_layers() ? plan.Carry() : Ok();
}

const Registered kHalves(Pass{
    .name = "to-halves",
    .doc = "Keeps the layers' tensors in f16 or bf16, but for what would overflow.",
    .level = 0,
    .modes = {Mode::kInfer},
    .targets = {"fuses:halves"},
    .stages = {"quantize"},
    .options = {MeasureOption()},
    .run = ToHalves,
    .precisions = {"f16", "bf16"},
});

const Registered kPass(Pass{
    .name = "to-f16",
    .doc = "Narrows the layers to f16, but for what would overflow.",
    .level = 0,
    .modes = {Mode::kInfer},
    .required = true,
    .targets = {"onnx", kQuantizedBackends},
    .stages = {"quantize"},
    .options = {MeasureOption()},
    .run = ToF16,
    .precisions = {"f16"},
});

}  // namespace
}  // namespace smelt::quantize
