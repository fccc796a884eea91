// Random draws, as a hash of each element's position and of a seed, so that they fuse like any
// elementwise expression. ONNX fixes the distributions, not the streams.
#include <bit>
#include <numbers>
#include <random>

#include "server/ops/families/families.h"

namespace smelt::server::ops {
namespace {

// SplitMix64's output function.
Expr Mix(Expr x) {
  auto scramble = [](Expr v, int shift) {
    return Apply("BitwiseXor", v,
                 Apply("BitShift", v, shift, {{"direction", std::string("RIGHT")}}));
  };
  x = scramble(x, 30) * std::bit_cast<int64_t>(0xbf58476d1ce4e5b9);
  x = scramble(x, 27) * std::bit_cast<int64_t>(0x94d049bb133111eb);
  return scramble(x, 31);
}

// Float32 in [0, 1). Draws of one node with different `stream`s are independent.
Expr Uniform(Call& c, const Shape& shape, int64_t stream = 0) {
  const bool is_seeded = c.attributes().Has("seed");
  const int64_t given = c.Int("seed", std::bit_cast<int64_t>(c.Float("seed", 0)));
  const Expr seed =
      Mix((is_seeded ? c.Scalar(kUint64, given) : c.Op("smelt.Entropy", {})) + stream);
  const Expr bits =
      Mix(c.Iota(Product(shape), kUint64) * std::bit_cast<int64_t>(0x9e3779b97f4a7c15) + seed);
  const Expr top = Apply("BitShift", bits, 40, {{"direction", std::string("RIGHT")}});
  return Reshape(Cast(Cast(top, kInt32), kFloat32) * 0x1p-24, shape);
}

Exprs ExpandRandom(Call& c) {
  const bool is_like = c.node().op_type().ends_with("Like");
  const Shape shape = is_like ? c[0].shape() : ToShape(c.attributes().Ints("shape"));
  const ElementType element = c.Element("dtype", is_like ? c[0].element() : kFloat32);
  if (c.node().op_type().starts_with("RandomUniform")) {
    return Cast(Uniform(c, shape) * (c.Float("high", 1) - c.Float("low", 0)) + c.Float("low", 0),
                element);
  }
  // The Box-Muller transform.
  const Expr normal = Sqrt(Log(1 - Uniform(c, shape)) * -2) *
                      Apply("Cos", Uniform(c, shape, 1) * (2 * std::numbers::pi));
  return Cast(normal * c.Float("scale", 1) + c.Float("mean", 0), element);
}

Exprs ExpandBernoulli(Call& c) {
  return Cast(Uniform(c, c[0].shape()) < Cast(c[0], kFloat32), c.Element("dtype", c[0].element()));
}

Exprs ExpandMultinomial(Call& c) {
  const Expr x = Cast(c[0].OfRank(2), kFloat32);
  const Expr bounds = Unsqueeze(c.Op("CumSum", {Softmax(x, 1), c.Scalar(kInt64, 1)}), 1);
  const Expr draws = Uniform(c, {x.dim(0), c.Int("sample_size", 1), 1});
  const Expr passed = Sum(Cast(bounds <= draws, c.Element("dtype", kInt32)), {2});
  return Min(Squeeze(passed, 2), x.dim(1) - 1);
}

bool IsTraining(const Node& dropout) {
  return dropout.input(2) != nullptr && dropout.input(2)->contents() != Dims{0};
}

Exprs ExpandDropout(Call& c) {
  const Expr x = c[0];
  if (!IsTraining(c.node())) return {x, c.Wants(1) ? c.Fill(kBool, 1, x.shape()) : Expr()};
  if (c.attributes().Has("seed"))
    Unsupported("training with a seed, which would give the same mask at every step");
  const Expr asked = c.Has(1) ? Cast(c[1], kFloat32) : c.Scalar(kFloat32, 0.5);
  const Expr ratio = Where(c[2], asked, 0);
  const Expr kept = Uniform(c, x.shape()) >= ratio;
  return {Where(kept, x * Cast(1 / (1 - ratio), x.element()), 0), kept};
}

std::vector<Tensor> EntropyKernel(const KernelCall&) {
  std::random_device device;
  return {Tensor::Scalar(uint64_t{device()} << 32 | device())};
}

bool Always(const Node&) { return true; }

Operator Random(std::string_view name, Exprs (*expand)(Call&)) {
  return {.name = name, .op_class = kOpaque, .expand = expand, .is_random = Always};
}

}  // namespace

Family RandomFamily() {
  return {
      {.name = "smelt.Entropy",
       .op_class = kOpaque,
       .infer = [](Call& c) { c.Yield(kUint64, {}); },
       .kernel = EntropyKernel,
       .is_random = Always},
      {.name = "Dropout",
       .op_class = kElementwise,
       .expand = ExpandDropout,
       .is_random = IsTraining},
      Random("Bernoulli", ExpandBernoulli),
      Random("Multinomial", ExpandMultinomial),
      Random("RandomNormal", ExpandRandom),
      Random("RandomNormalLike", ExpandRandom),
      Random("RandomUniform", ExpandRandom),
      Random("RandomUniformLike", ExpandRandom),
  };
}

}  // namespace smelt::server::ops
