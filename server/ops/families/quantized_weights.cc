// ONNX Runtime's operators on weights that are quantized in blocks, and packed into bytes.
#include <bit>
#include <functional>

#include "server/ops/families/families.h"

namespace smelt::server::ops {
namespace {

// A block whose magnitudes are all below this has no inverse scale, and counts as zeros.
constexpr double kLeastRounded = 0x1p-120;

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

// One for each element along an axis, from one for each block.
Expr ByBlock(Expr x, int64_t axis, int64_t block, Dim length) {
  return Narrow(Repeat(x, axis, block), axis, 0, length);
}

// `spread` gives a number for each weight, from one for each block.
Expr TimesBlocks(Expr a, Expr codes, Expr scales, Expr zeros, int64_t bits, Dim depth,
                 const std::function<Expr(Expr)>& spread) {
  const Expr all = Unpack(codes, bits);
  Expr steps =
      Cast(Narrow(Reshape(all, {all.dim(0), all.dim(1) * all.dim(2)}), 1, 0, depth), kFloat32);
  steps = zeros ? steps - spread(Cast(zeros, kFloat32)) : steps - (1 << (bits - 1));
  return MatMul(a, Transpose(steps * spread(scales), {1, 0}));
}

// Each block of a row, in whole steps of its largest magnitude over 127.
Expr RoundedByBlock(Expr a, int64_t block) {
  const Dim depth = a.dim(-1), blocks = CeilDiv(depth, block);
  const Expr padded = PadAxis(a, -1, 0, blocks * block - depth);
  const Expr cut = Reshape(padded, Join(Part(a.shape(), 0, a.rank() - 1), {blocks, block}));
  const Expr largest = Reduce("ReduceMax", Abs(cut), {-1});
  const Expr steps = Apply("Round", cut * Where(largest < kLeastRounded, 0, 127 / largest));
  return Narrow(Reshape(steps * (largest / 127), padded.shape()), -1, 0, depth);
}

Exprs ExpandBlockMatMul(Call& c) {
  const int64_t bits = c.Positive("bits"), block = c[1].OfRank(3).StaticDim(2) * 8 / bits;
  const Dim depth = c.Positive("K");
  if (c.Flag("rounds")) {
    return c.Op("smelt.BlockMatMul", {RoundedByBlock(c[0], block), c[1], c[2], c.Optional(3)},
                {{"K", c.Positive("K")}, {"bits", bits}, {"rounds", int64_t{0}}});
  }
  return TimesBlocks(c[0], c[1], c[2], c.Optional(3), bits, depth,
                     [&](Expr x) { return ByBlock(x, 1, block, depth); });
}

// Where ONNX Runtime's kernel rounds the activations to 8 bits.
bool RoundsActivations(Call& c, int64_t bits, int64_t block) {
  return c.Int("accuracy_level", 0) == 4 && (bits == 4 || bits == 8) && block >= 16 &&
         block <= 256 && std::has_single_bit(static_cast<uint64_t>(block)) &&
         (!c.Has(3) || c[3].element() == kUint8);
}

Exprs ExpandMatMulNBits(Call& c) {
  if (c.Flag("weight_prepacked")) Unsupported("prepacked weights");
  const int64_t bits = c.Int("bits", 4), block = c.Positive("block_size"), k = c.Positive("K"),
                n = c.Positive("N");
  if (bits <= 0 || block * bits % 8 != 0) Unsupported("blocks that end within a byte");
  const Dim blocks = CeilDiv(k, block);
  const Expr codes = Reshape(c[1], {n, blocks, block * bits / 8});
  const Expr scales = Cast(Reshape(c[2], {n, blocks}), kFloat32);
  Expr zeros = c.Optional(3);
  if (zeros && zeros.element() == kUint8) {
    zeros = Narrow(Unpack(Reshape(zeros, {n, CeilDiv(blocks * bits, 8)}), bits), 1, 0, blocks);
  }
  if (zeros) zeros = Reshape(zeros, {n, blocks});
  if (c.Has(4)) {
    const auto by_index = [&](Expr x) { return Gather(x, Narrow(c[4], 0, 0, k), 1); };
    return Plus(TimesBlocks(c[0], codes, scales, zeros, bits, k, by_index), c.Optional(5));
  }
  const int64_t rounds = RoundsActivations(c, bits, block) ? 1 : 0;
  const Expr product = c.Op("smelt.BlockMatMul", {c[0], codes, scales, zeros},
                            {{"K", k}, {"bits", bits}, {"rounds", rounds}});
  return Plus(product, c.Optional(5));
}

// bitsandbytes' codes: 4-bit floats over their largest, 12; or quantiles of a normal distribution.
std::vector<double> CodeValues(int64_t type) {
  if (type == 1) {
    return {-1,
            -0.6961928009986877,
            -0.5250730514526367,
            -0.39491748809814453,
            -0.28444138169288635,
            -0.18477343022823334,
            -0.09105003625154495,
            0,
            0.07958029955625534,
            0.16093020141124725,
            0.24611230194568634,
            0.33791524171829224,
            0.44070982933044434,
            0.5626170039176941,
            0.7229568362236023,
            1};
  }
  if (type != 0) Unsupported("the quant_type ", type);
  std::vector<double> values;
  for (const double sign : {1, -1}) {
    for (const double size : {0.0, 0.0625, 8.0, 12.0, 4.0, 6.0, 2.0, 3.0})
      values.push_back(sign * size / 12);
  }
  return values;
}

// Blocks run through the whole matrix, and the first of two codes is in the high half of its byte.
Exprs ExpandMatMulBnb4(Call& c) {
  if (!c.Flag("transB", true)) Unsupported("transB=0");
  const int64_t k = c.Positive("K"), n = c.Positive("N");
  const Expr codes = Flatten(Flip(Unpack(Unsqueeze(Flatten(c[1]), 1), 4), 1));
  const Expr values = Gather(c.Table(kFloat32, {16}, CodeValues(c.Int("quant_type"))),
                             Cast(Narrow(codes, 0, 0, Dim(n) * k), kInt32));
  const Expr weights = values * ByBlock(Flatten(c[2]), 0, c.Positive("block_size"), values.size());
  return MatMul(c[0], Transpose(Reshape(weights, {n, k}), {1, 0}));
}

// Only the rows that are asked for are dequantized. An index out of range gives zeros.
Exprs ExpandGatherBlockQuantized(Call& c) {
  const Expr table = c[0];
  const bool is_packed = table.element() == kUint8;
  if (!IsInteger(table.element())) Unsupported("on ", Name(table.element()));
  const int64_t bits = is_packed ? c.Int("bits", 4) : 8;
  const int64_t block = c.attributes().Has("block_size") ? c.Positive("block_size") : 128;
  const int64_t axis = table.Axis(c.Int("gather_axis", 0)),
                blocked = table.Axis(c.Int("quantize_axis", 1));
  if (bits < 8 && axis == table.rank() - 1) Unsupported("gathering along the packed axis");
  const Dim rows = table.dim(axis);
  const Expr given = Flatten(Cast(c[1], kInt64)), wrapped = Where(given < 0, given + rows, given);
  const Expr row = Clamp(wrapped, 0, rows - 1);
  const Expr steps = Cast(Unpack(Gather(table, row, axis), bits), kFloat32);
  const auto spread = [&](Expr x, int64_t width) {
    x = Unpack(Gather(x, axis == blocked ? row / block : row, axis), width);
    x = Cast(width < 8 ? Narrow(x, -1, 0, c[2].dim(-1)) : x, kFloat32);
    return axis == blocked ? x : ByBlock(x, blocked, block, steps.dim(blocked));
  };
  const Expr centred = c.Has(3)    ? steps - spread(c[3], bits)
                       : is_packed ? steps - (1 << (bits - 1))
                                   : steps;
  const Expr y =
      Where(Along(Equal(row, wrapped), axis, table.rank()), centred * spread(c[2], 8), 0);
  return Reshape(Cast(y, c[2].element()), Join(Join(Part(y.shape(), 0, axis), c[1].shape()),
                                               Part(y.shape(), axis + 1, y.rank())));
}

}  // namespace

Family QuantizedWeightsFamily() {
  return {
      {"com.microsoft.GatherBlockQuantized<bits block_size gather_axis quantize_axis>"
       "(table indices scales zeros)",
       kOpaque, ExpandGatherBlockQuantized},
      Widened(
          "com.microsoft.MatMulBnb4<K N block_size quant_type training_mode transB>(a b scales)",
          kContraction, ExpandMatMulBnb4),
      Widened("com.microsoft.MatMulNBits<K N accuracy_level bits block_size weight_prepacked>"
              "(a b scales zeros blocks bias)",
              kContraction, ExpandMatMulNBits),
      {"smelt.BlockMatMul<K bits rounds>(a codes scales zeros)", kContraction, ExpandBlockMatMul},
  };
}

}  // namespace smelt::server::ops
