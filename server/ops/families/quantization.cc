// Quantized operators: floats around the products of integer_products.cc.
#include "server/ops/families/quantization.h"

#include <algorithm>
#include <limits>

#include "server/ops/families/families.h"
#include "server/ops/families/window.h"

namespace smelt::server::ops {
namespace {

Expr AsFloat(Expr x) { return Cast(x, kFloat32); }

Expr BitCast(Expr x, ElementType to) {
  return x.builder().Op("BitCast", x, {{"to", static_cast<int64_t>(to)}});
}

// Of the three inputs from `first` on: the data, its scale and its zero point.
Expr Dequantized(Call& c, size_t first) {
  return Centred(c[first], c.Optional(first + 2)) * Spread(c[first + 1], c[first], 0);
}

// Rounds what is in steps of the scale already, and saturates.
Expr Requantize(Expr steps, Expr zero, ElementType element) {
  const bool is_centred = !zero || (zero.size() == 1 && IsZero(zero));
  return Saturate(is_centred ? Round(steps) : Round(steps) + zero, element);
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

// How far it reaches above zero and below. Slice by slice first, which threads can share, and both
// at once, while a slice is in the cache. Positive floats order as their bits do, with NaN on top.
Expr Reach(Call& c, Expr x) {
  const int64_t axis = x.rank() > 3 ? 2 : x.rank() - 1;
  const Expr bits = BitCast(Unsqueeze(AsFloat(x), axis), kInt32);
  const Expr signs = Along(c.Iota(2, kInt32) * int64_t{INT32_MIN}, axis, x.rank() + 1);
  const Expr slices = Reduce("ReduceMax", Apply("BitwiseXor", bits, signs), {axis + 1});
  Ints others = Sequence(0, slices.rank());
  std::erase(others, axis);
  return BitCast(Max(Flatten(Reduce("ReduceMax", slices, others)), 0), kFloat32);
}

Exprs ExpandDynamicQuantizeLinear(Call& c) {
  const Expr x = c[0];
  const Expr reach = Reach(c, x.rank() > 0 ? x : Flatten(x));
  const Expr below = Reshape(Narrow(reach, 0, 1, 1), {});
  const Expr range = Reshape(Narrow(reach, 0, 0, 1), {}) + below;
  const Expr scale = Where(Equal(range, 0), 1, range / 255);
  const Expr zero = Round(Clamp(below / scale, 0, 255));
  return {Requantize(x / scale, zero, kUint8), scale, Cast(zero, kUint8)};
}

Exprs ExpandQuantizeRows(Call& c) {
  const Expr least = Reduce("ReduceMin", c[0], {-1});
  const Expr step = (Reduce("ReduceMax", c[0], {-1}) - least) * (1.0 / 255) +
                    double{std::numeric_limits<float>::min()};
  return {Requantize((c[0] - least) * (1.0 / step), {}, kUint8), step, least};
}

Expr IntegerProduct(Call& c, Expr a, Expr a_zero, Expr b, Expr b_zero, Expr bias = {}) {
  return AsFloat(Plus(c.Op("MatMulInteger", {a, b, a_zero, b_zero}), bias));
}

Exprs ExpandQLinearMatMul(Call& c) {
  const Expr product = IntegerProduct(c, c[0], c[2], c[3], c[5]);
  const Expr scale =
      Spread(c[1], product, -2) * Spread(c[4], product, -1) / Spread(c[6], product, -2);
  return Requantize(product * scale, Spread(c[7], product, -2), c[7].element());
}

Exprs ExpandQLinearConv(Call& c) {
  const bool channels_last = c.Flag("channels_last");
  Attributes attributes = c.attributes();
  attributes.Erase("channels_last");
  const Expr x = channels_last ? MoveAxis(c[0], -1, 1) : c[0];
  const Expr sums = AsFloat(Plus(c.Op("ConvInteger", {x, c[3], c[2], c[5]}, std::move(attributes)),
                                 Along(c.Optional(8), 1, x.rank())));
  const Expr scale = Spread(c[1], sums, 1) * Spread(c[4], sums, 1) / Spread(c[6], sums, 1);
  const Expr y = Requantize(sums * scale, Spread(c[7], sums, 1), c[7].element());
  return channels_last ? MoveAxis(y, 1, -1) : y;
}

Expr ScaledProduct(Call& c, Expr a, Expr a_scale, Expr a_zero, Expr b, Expr b_scale, Expr b_zero) {
  const Expr product = IntegerProduct(c, a, a_zero, b, b_zero);
  return product * (Spread(a_scale, product, -2) * Spread(b_scale, product, -1));
}

Exprs ExpandDynamicQuantizeMatMul(Call& c) {
  const Exprs a = c.Emit("DynamicQuantizeLinear", c[0], {}, 3);
  return Plus(ScaledProduct(c, a[0], a[1], a[2], c[1], c[2], c.Optional(3)), c.Optional(4));
}

Exprs ExpandMatMulIntegerToFloat(Call& c) {
  const Expr product = ScaledProduct(c, c[0], c[2], c.Optional(4), c[1], c[3], c.Optional(5));
  return Plus(Cast(product, c[2].element()), c.Optional(6));
}

Exprs ExpandQGemm(Call& c) {
  const Expr a = MoveAxis(c[0], 0, c.Flag("transA")), b = MoveAxis(c[3], 0, c.Flag("transB"));
  const Expr sums = IntegerProduct(c, a, c[2], b, c[5], c.Optional(6));
  const Expr y = sums * Scaled(Spread(c[1], sums, 0) * Spread(c[4], sums, 1), c.Float("alpha", 1));
  return c.Has(7) ? Quantized(c, y, 7, c[0].element()) : y;
}

// QLinearAdd is Add between a dequantization and a quantization, and so on.
template <size_t kOperands>
Exprs ExpandQLinear(Call& c) {
  const std::string op = c.node().op_type().substr(std::string_view("QLinear").size());
  const bool channels_last = c.Flag("channels_last");
  Exprs operands;
  for (size_t i = 0; i < kOperands; ++i) operands.push_back(Dequantized(c, 3 * i));
  if (channels_last) operands[0] = MoveAxis(operands[0], -1, 1);
  const Expr y = c.Flag("count_include_pad") ? MeanOverKernel(c, operands[0])
                                             : c.Op(op, operands, c.attributes());
  return Quantized(c, channels_last ? MoveAxis(y, 1, -1) : y, 3 * kOperands, c[0].element());
}

// Before opset 13, Softmax took all axes from `axis` on as one.
Exprs ExpandQLinearSoftmax(Call& c) {
  const Expr x = Dequantized(c, 0);
  const int64_t axis = x.Axis(c.Int("axis", -1));
  if (c.Int("opset") >= 13) return Quantized(c, Softmax(x, axis), 3, c[0].element());
  const Expr rows = c.Op("Flatten", x, {{"axis", axis}});
  return Quantized(c, Reshape(Softmax(rows, 1), x.shape()), 3, c[0].element());
}

Exprs ExpandQLinearWhere(Call& c) {
  return Quantized(c, Where(c[0], Dequantized(c, 1), Dequantized(c, 4)), 7, c[1].element());
}

// The tables are looked up before they are dequantized.
Exprs ExpandQEmbedLayerNormalization(Call& c) {
  const auto real = [&](size_t input, Expr x) {
    return Centred(x, c[input + 11]) * Spread(c[input + 6], x, 0);
  };
  const Expr ids = c[0].OfRank(2);
  Expr sum = real(2, Gather(c[2], ids)) + real(3, Narrow(c[3], 0, 0, ids.dim(1)));
  if (c.Has(1)) sum = sum + real(4, Gather(c[4], c[1]));
  const auto epsilon = static_cast<float>(c.Float("epsilon", 1e-12F));
  return {
      c.Op("LayerNormalization", {sum, real(5, c[5]), real(6, c[6])}, {{"epsilon", epsilon}}),
      c.Has(7) ? Flatten(Sum(Cast(Equal(c[7], 1), kInt32), {1})) : c.Fill(kInt32, 0, {ids.dim(0)})};
}

Exprs ExpandQLinearConcat(Call& c) {
  Exprs parts;
  for (size_t i = 2; i < c.node().inputs().size(); i += 3) parts.push_back(Dequantized(c, i));
  return Quantized(c, Concat(parts, c.Int("axis")), 0, c[2].element());
}

}  // namespace

bool IsZero(Expr x) {
  if (!x) return true;
  const Tensor* constant = x.value()->constant();
  return constant != nullptr &&
         std::ranges::all_of(constant->bytes(), [](std::byte byte) { return byte == std::byte(); });
}

Expr Spread(Expr parameter, Expr x, int64_t axis, int64_t block, ElementType as) {
  if (!parameter) return parameter;
  parameter = Cast(parameter, as);
  if (parameter.size() == 1) return Reshape(parameter, {});
  if (block > 0) return Narrow(Repeat(parameter, axis, block), axis, 0, x.dim(axis));
  return parameter.rank() == 1 ? Along(parameter, axis, x.rank()) : parameter;
}

Expr Centred(Expr x, Expr zero, int64_t axis, int64_t block) {
  const bool is_centred = !zero || (zero.size() == 1 && IsZero(zero));
  return is_centred ? AsFloat(x) : AsFloat(x) - Spread(zero, x, axis, block);
}

Family QuantizationFamily() {
  return {
      {"DequantizeLinear<axis block_size output_dtype>(x scale zero)", kElementwise,
       ExpandDequantizeLinear},
      {"DynamicQuantizeLinear", kReduction, ExpandDynamicQuantizeLinear},
      {"QLinearConv<auto_pad dilations kernel_shape pads strides group>"
       "(x x_scale x_zero w w_scale w_zero scale zero bias)",
       kContraction, ExpandQLinearConv},
      {"QLinearMatMul(a a_scale a_zero b b_scale b_zero scale zero)", kContraction,
       ExpandQLinearMatMul},
      {"QuantizeLinear<axis block_size output_dtype precision saturate>(x scale zero)",
       kElementwise, ExpandQuantizeLinear},
      {"com.microsoft.DequantizeLinear<axis>(x scale zero)", kElementwise, ExpandDequantizeLinear},
      {"com.microsoft.DynamicQuantizeMatMul(a b b_scale b_zero bias)", kContraction,
       ExpandDynamicQuantizeMatMul},
      {"com.microsoft.MatMulIntegerToFloat(a b a_scale b_scale a_zero b_zero bias)", kContraction,
       ExpandMatMulIntegerToFloat},
      {"com.microsoft.QEmbedLayerNormalization<epsilon>(ids segments words positions "
       "segment_table gamma beta mask scales_and_zeros...)",
       kReduction, ExpandQEmbedLayerNormalization},
      {"com.microsoft.QGemm<alpha transA transB>(a a_scale a_zero b b_scale b_zero c scale zero)",
       kContraction, ExpandQGemm},
      {"com.microsoft.QLinearAdd(a a_scale a_zero b b_scale b_zero scale zero)", kElementwise,
       ExpandQLinear<2>},
      {"com.microsoft.QLinearAveragePool<auto_pad ceil_mode channels_last count_include_pad "
       "kernel_shape pads strides>(x x_scale x_zero scale zero)",
       kReduction, ExpandQLinear<1>},
      {"com.microsoft.QLinearConcat<axis>(scale zero parts...)", kOpaque, ExpandQLinearConcat},
      {"com.microsoft.QLinearConv<auto_pad dilations kernel_shape pads strides group channels_last>"
       "(x x_scale x_zero w w_scale w_zero scale zero bias)",
       kContraction, ExpandQLinearConv},
      {"com.microsoft.QLinearGlobalAveragePool<channels_last>(x x_scale x_zero scale zero)",
       kReduction, ExpandQLinear<1>},
      {"com.microsoft.QLinearLeakyRelu<alpha>(x x_scale x_zero scale zero)", kElementwise,
       ExpandQLinear<1>},
      {"com.microsoft.QLinearMul(a a_scale a_zero b b_scale b_zero scale zero)", kElementwise,
       ExpandQLinear<2>},
      {"com.microsoft.QLinearSigmoid(x x_scale x_zero scale zero)", kElementwise, ExpandQLinear<1>},
      {"com.microsoft.QLinearSoftmax<axis opset>(x x_scale x_zero scale zero)", kReduction,
       ExpandQLinearSoftmax},
      {"com.microsoft.QLinearWhere(condition a a_scale a_zero b b_scale b_zero scale zero)",
       kElementwise, ExpandQLinearWhere},
      {"com.microsoft.QuantizeLinear<axis>(x scale zero)", kElementwise, ExpandQuantizeLinear},
      {"smelt.QuantizeRows(x)", kReduction, ExpandQuantizeRows},
  };
}

}  // namespace smelt::server::ops
