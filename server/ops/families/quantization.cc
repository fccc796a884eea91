// Quantized operators, computed in floats. A backend with integer kernels keeps them whole instead.
#include <algorithm>
#include <cmath>
#include <memory>

#include "server/ops/families/families.h"

namespace smelt::server::ops {
namespace {

// A sum of this many products of 9-bit integers is exact in float32.
constexpr int64_t kExactDepth = 256;
constexpr int64_t kMostChunks = 64;

// The `bits`-wide numbers in the bytes along the last axis, lowest first.
Expr Unpack(Expr bytes, int64_t bits) {
  if (bits == 8) return bytes;
  if (bits != 2 && bits != 4) Unsupported(bits, "-bit numbers");
  const Expr shifts = bytes.builder().Iota(8 / bits, kUint8) * bits;
  const Expr shifted =
      Apply("BitShift", Unsqueeze(bytes, -1), shifts, {{"direction", std::string("RIGHT")}});
  return Reshape(Apply("BitwiseAnd", shifted, (1 << bits) - 1),
                 With(bytes.shape(), -1, bytes.dim(-1) * (8 / bits)));
}

// Weights of 2 or 4 bits are read as well, though no tensor of those types can be computed.
Expr AsFloat(Expr x) {
  const ElementType element = x.element();
  const bool is_signed = element == kInt4 || element == kInt2;
  if (!x.value()->constant() || !(is_signed || element == kUint4 || element == kUint2))
    return Cast(x, kFloat32);
  const auto packed = std::make_shared<Tensor>(OrThrow(x.value()->constant()->Load()));
  const Expr bytes =
      x.builder().Constant(Tensor::View(kUint8, {packed->byte_size()}, packed->bytes(), packed));
  const int bits = BitWidth(element);
  const Expr values =
      Cast(Reshape(Narrow(Unpack(bytes, bits), 0, 0, x.size()), x.shape()), kFloat32);
  return is_signed ? Where(values < (1 << (bits - 1)), values, values - (1 << bits)) : values;
}

// A scale or a zero point, shaped to broadcast against `x`: for the tensor, by slice or by block.
Expr Spread(Expr parameter, Expr x, int64_t axis, int64_t block = 0) {
  if (!parameter) return parameter;
  parameter = AsFloat(parameter);
  if (parameter.size() == 1) return Reshape(parameter, {});
  if (block > 0) return Narrow(Repeat(parameter, axis, block), axis, 0, x.dim(axis));
  return parameter.rank() == 1 ? Along(parameter, axis, x.rank()) : parameter;
}

Expr Centred(Expr x, Expr zero, int64_t axis = 0, int64_t block = 0) {
  return zero ? AsFloat(x) - Spread(zero, x, axis, block) : AsFloat(x);
}

// Of the three inputs from `first` on: the data, its scale and its zero point.
Expr Dequantized(Call& c, size_t first) {
  return Centred(c[first], c.Optional(first + 2)) * Spread(c[first + 1], c[first], 0);
}

// Rounds what is in steps of the scale already, and saturates.
Expr Requantize(Expr steps, Expr zero, ElementType element) {
  if (!IsPlain(element) || !IsInteger(element)) Unsupported("quantizing to ", Name(element));
  const double count = std::ldexp(1, BitWidth(element)),
               least = IsSignedInteger(element) ? -count / 2 : 0;
  return Cast(Clamp(Plus(Apply("Round", steps), zero), least, least + count - 1), element);
}

// With the scale and the zero point from input `first` on; without the latter, to `element`.
Expr Quantized(Call& c, Expr x, size_t first, ElementType element) {
  return Requantize(x / Spread(c[first], x, 0), Spread(c.Optional(first + 1), x, 0),
                    c.Has(first + 1) ? c[first + 1].element() : element);
}

Exprs ExpandQuantizeLinear(Call& c) {
  const Expr x = c[0];
  const int64_t axis = c.Int("axis", 1), block = c.Int("block_size", 0);
  const ElementType precision = c.Element("precision", kFloat32);
  const Expr steps = Cast(x, precision) / Cast(Spread(c[1], x, axis, block), precision);
  return Requantize(Cast(steps, kFloat32), Spread(c.Optional(2), x, axis, block),
                    c.Has(2) ? c[2].element() : c.Element("output_dtype", kUint8));
}

Exprs ExpandDequantizeLinear(Call& c) {
  const int64_t axis = c.Int("axis", 1), block = c.Int("block_size", 0);
  const Expr y = Centred(c[0], c.Optional(2), axis, block) * Spread(c[1], c[0], axis, block);
  return Cast(y, c.Element("output_dtype", c[1].element()));
}

Exprs ExpandDynamicQuantizeLinear(Call& c) {
  const Expr x = c[0];
  const Ints axes = Sequence(0, x.rank());
  const Expr least = Min(Reshape(Reduce("ReduceMin", x, axes), {}), 0);
  const Expr range = Max(Reshape(Reduce("ReduceMax", x, axes), {}), 0) - least;
  const Expr scale = Where(Equal(range, 0), 1, range / 255);
  const Expr zero = Apply("Round", Clamp(-least / scale, 0, 255));
  return {Requantize(x / scale, zero, kUint8), scale, Cast(zero, kUint8)};
}

// Exact, yet made of float products, which are the ones that backends tune.
Exprs ExpandMatMulInteger(Call& c) {
  const Expr a = Centred(c[0], c.Optional(2), -2), b = Centred(c[1], c.Optional(3), -1);
  const int64_t depth = a.dim(-1).constant().value_or(0), inner = b.rank() > 1 ? -2 : 0;
  if (depth == 0 || depth > kExactDepth * kMostChunks)
    return MatMul(Cast(a, kInt32), Cast(b, kInt32));
  c.RequireEqual(depth, b.dim(inner), "the inner sizes");
  Expr total;
  for (int64_t start = 0; start < depth; start += kExactDepth) {
    const int64_t size = std::min(kExactDepth, depth - start);
    total = Plus(Cast(MatMul(Narrow(a, -1, start, size), Narrow(b, inner, start, size)), kInt32),
                 total);
  }
  return total;
}

Exprs ExpandConvInteger(Call& c) {
  const bool is_exact = Proven(LessEqual(Product(Part(c[1].shape(), 1, c[1].rank())), kExactDepth));
  const ElementType element = is_exact ? kFloat32 : kInt32;
  const Expr x = Cast(Centred(c[0], c.Optional(2)), element),
             weights = Cast(Centred(c[1], c.Optional(3)), element);
  return Cast(c.Op("Conv", {x, weights}, c.attributes()), kInt32);
}

Exprs ExpandQLinearMatMul(Call& c) {
  const Expr product = MatMul(Centred(c[0], c[2], -2), Centred(c[3], c[5], -1));
  const Expr scale =
      Spread(c[1], product, -2) * Spread(c[4], product, -1) / Spread(c[6], product, -2);
  return Requantize(product * scale, Spread(c[7], product, -2), c[7].element());
}

Exprs ExpandQLinearConv(Call& c) {
  const Expr bias = c.Has(8) ? AsFloat(c[8]) : Expr();
  const Expr sums = c.Op("Conv", {Centred(c[0], c[2]), Centred(c[3], c[5]), bias}, c.attributes());
  const Expr scale = Spread(c[1], sums, 1) * Spread(c[4], sums, 1) / Spread(c[6], sums, 1);
  return Requantize(sums * scale, Spread(c[7], sums, 1), c[7].element());
}

Expr ScaledProduct(Expr a, Expr a_scale, Expr a_zero, Expr b, Expr b_scale, Expr b_zero) {
  const Expr product = MatMul(Centred(a, a_zero, -2), Centred(b, b_zero, -1));
  return product * (Spread(a_scale, product, -2) * Spread(b_scale, product, -1));
}

Exprs ExpandDynamicQuantizeMatMul(Call& c) {
  const Exprs a = c.Emit("DynamicQuantizeLinear", c[0], {}, 3);
  return Plus(ScaledProduct(a[0], a[1], a[2], c[1], c[2], c.Optional(3)), c.Optional(4));
}

Exprs ExpandMatMulIntegerToFloat(Call& c) {
  const Expr product = ScaledProduct(c[0], c[2], c.Optional(4), c[1], c[3], c.Optional(5));
  return Plus(Cast(product, c[2].element()), c.Optional(6));
}

Exprs ExpandQGemm(Call& c) {
  const Expr a = MoveAxis(c[0], 0, c.Flag("transA")), b = MoveAxis(c[3], 0, c.Flag("transB"));
  const Expr sums =
      Plus(MatMul(Centred(a, c[2]), Centred(b, c[5], 1)), c.Has(6) ? AsFloat(c[6]) : Expr());
  const Expr y = sums * Scaled(Spread(c[1], sums, 0) * Spread(c[4], sums, 1), c.Float("alpha", 1));
  return c.Has(7) ? Quantized(c, y, 7, c[0].element()) : y;
}

Exprs ExpandMatMulNBits(Call& c) {
  if (c.Has(4) || c.Flag("weight_prepacked")) Unsupported("g_idx or prepacked weights");
  const int64_t bits = c.Int("bits", 4), block = c.Positive("block_size"), k = c.Positive("K"),
                n = c.Positive("N");
  const Dim blocks = CeilDiv(k, block);
  const Expr steps = AsFloat(Reshape(Unpack(c[1], bits), {n, blocks, block}));
  Expr zero = c.Has(3) ? c[3] : c.Scalar(kFloat32, 1 << (bits - 1));
  if (zero.element() == kUint8) zero = Narrow(Unpack(Reshape(zero, {n, -1}), bits), 1, 0, blocks);
  if (c.Has(3)) zero = Reshape(AsFloat(zero), {n, blocks, 1});
  const Expr weights = Reshape((steps - zero) * Reshape(c[2], {n, blocks, 1}), {n, blocks * block});
  return Plus(MatMul(c[0], Transpose(Narrow(weights, 1, 0, k), {1, 0})), c.Optional(5));
}

// QLinearAdd is Add between a dequantization and a quantization, and so on.
template <size_t kOperands>
Exprs ExpandQLinear(Call& c) {
  const std::string op = c.node().op_type().substr(std::string_view("QLinear").size());
  const bool channels_last = c.Flag("channels_last");
  if (op == "Softmax" && c.Int("opset", 13) < 13 &&
      c[0].Axis(c.Int("axis", -1)) != c[0].rank() - 1) {
    Unsupported("the softmax of opset ", c.Int("opset"));
  }
  Exprs operands;
  for (size_t i = 0; i < kOperands; ++i) operands.push_back(Dequantized(c, 3 * i));
  if (channels_last) operands[0] = MoveAxis(operands[0], -1, 1);
  const Expr y = c.Op(op, operands, c.attributes());
  return Quantized(c, channels_last ? MoveAxis(y, 1, -1) : y, 3 * kOperands, c[0].element());
}

Exprs ExpandQLinearConcat(Call& c) {
  Exprs parts;
  for (size_t i = 2; i < c.node().inputs().size(); i += 3) parts.push_back(Dequantized(c, i));
  return Quantized(c, Concat(parts, c.Int("axis")), 0, c[2].element());
}

}  // namespace

Family QuantizationFamily() {
  return {
      {"ConvInteger", kContraction, ExpandConvInteger},
      {"DequantizeLinear", kElementwise, ExpandDequantizeLinear},
      {"DynamicQuantizeLinear", kReduction, ExpandDynamicQuantizeLinear},
      {"MatMulInteger", kContraction, ExpandMatMulInteger},
      {"QLinearConv", kContraction, ExpandQLinearConv},
      {"QLinearMatMul", kContraction, ExpandQLinearMatMul},
      {"QuantizeLinear", kElementwise, ExpandQuantizeLinear},

      {"com.microsoft.DequantizeLinear", kElementwise, ExpandDequantizeLinear},
      {"com.microsoft.DynamicQuantizeMatMul", kContraction, ExpandDynamicQuantizeMatMul},
      {"com.microsoft.MatMulIntegerToFloat", kContraction, ExpandMatMulIntegerToFloat},
      Widened("com.microsoft.MatMulNBits", kContraction, ExpandMatMulNBits),
      {"com.microsoft.QGemm", kContraction, ExpandQGemm},
      {"com.microsoft.QLinearAdd", kElementwise, ExpandQLinear<2>},
      {"com.microsoft.QLinearAveragePool", kReduction, ExpandQLinear<1>},
      {"com.microsoft.QLinearConcat", kOpaque, ExpandQLinearConcat},
      {"com.microsoft.QLinearGlobalAveragePool", kReduction, ExpandQLinear<1>},
      {"com.microsoft.QLinearLeakyRelu", kElementwise, ExpandQLinear<1>},
      {"com.microsoft.QLinearMul", kElementwise, ExpandQLinear<2>},
      {"com.microsoft.QLinearSigmoid", kElementwise, ExpandQLinear<1>},
      {"com.microsoft.QLinearSoftmax", kReduction, ExpandQLinear<1>},
      {"com.microsoft.QuantizeLinear", kElementwise, ExpandQuantizeLinear},
  };
}

}  // namespace smelt::server::ops
