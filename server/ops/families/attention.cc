// Attention and rotary embeddings. ONNX Runtime's variants expand to ONNX's, so a backend that
// keeps Attention whole serves them all.
#include <algorithm>

#include "server/ops/families/families.h"

namespace smelt::server::ops {
namespace {

// [batch, tokens, heads * size] as [batch, heads, tokens, size], unless it is that already.
Expr SplitHeads(Expr x, int64_t heads) {
  if (x.rank() == 4) return x;
  Check(heads > 0, "the number of heads is missing");
  x.OfRank(3);
  return MoveAxis(Reshape(x, {x.dim(0), x.dim(1), heads, FloorDiv(x.dim(2), heads)}), 2, 1);
}

Expr MergeHeads(Expr x) {
  return Reshape(MoveAxis(x, 1, 2), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

Expr AfterPast(Expr past, Expr current) { return past ? Concat({past, current}, 2) : current; }

// The heads of `a` that share one of `b` are laid one below the other, so `b` is not copied.
Expr GroupedMatMul(Expr a, Expr b) {
  const Expr stacked =
      Reshape(a, {a.dim(0), b.dim(1), FloorDiv(a.dim(1), b.dim(1)) * a.dim(2), a.dim(3)});
  return Reshape(MatMul(stacked, b), With(a.shape(), 3, b.dim(3)));
}

Exprs ExpandAttention(Call& c) {
  const ElementType element = c[0].element();
  const Expr q = Widen(SplitHeads(c[0], c.Int("q_num_heads", 0)));
  const Expr k = AfterPast(c.Optional(4), SplitHeads(c[1], c.Int("kv_num_heads", 0)));
  const Expr v = AfterPast(c.Optional(5), SplitHeads(c[2], c.Int("kv_num_heads", 0)));

  Expr scores = GroupedMatMul(q, MoveAxis(Widen(k), 2, 3));
  scores = c.attributes().Has("scale") ? Scaled(scores, c.Float("scale", 1))
                                       : scores * (1 / Sqrt(c.Scalar(q.element(), q.dim(3))));
  Exprs stages = scores;
  if (const double cap = c.Float("softcap", 0); cap > 0) scores = Tanh(scores / cap) * cap;
  stages.push_back(scores);

  if (c.Has(3)) {
    const bool is_bool = c[3].element() == kBool;
    const Dim missing = k.dim(2) - c[3].dim(-1);
    c.RequireLessEqual(0, missing, "the length of the mask");
    scores = is_bool ? Where(PadAxis(c[3], -1, 0, missing), scores, -kInfinity)
                     : scores + PadAxis(Cast(c[3], q.element()), -1, 0, missing, -kInfinity);
  }
  if (c.Flag("is_causal")) {
    const Expr newest = c.Has(4) ? Positions(scores, 2) + c[4].dim(2) : Positions(scores, 2);
    scores = Where(Positions(scores, 3) <= newest, scores, -kInfinity);
  }
  if (c.Has(6)) scores = Where(Positions(scores, 3) < Along(c[6], 0, 4), scores, -kInfinity);
  stages.push_back(scores);
  stages.push_back(Softmax(scores, -1));

  const Expr y = Cast(GroupedMatMul(stages.back(), Cast(v, q.element())), element);
  const int64_t shown = NormalizeAxis(c.Int("qk_matmul_output_mode", 0), 4);
  return {c[0].rank() == 3 ? MergeHeads(y) : y, k, v,
          c.Wants(3) ? Cast(stages[shown], element) : Expr()};
}

// `x` is [batch, heads, tokens, size], and the others [batch, tokens, pairs].
Expr Rotate(Expr x, Expr cos, Expr sin, bool interleaved) {
  const Dim pairs = cos.dim(-1), size = x.dim(3);
  x.builder().RequireLessEqual(2 * pairs, size, "the rotated part");
  cos = Unsqueeze(cos, 1);
  sin = Unsqueeze(sin, 1);
  const Expr real = Narrow(x, 3, 0, pairs, interleaved ? 2 : 1);
  const Expr imaginary = interleaved ? Narrow(x, 3, 1, pairs, 2) : Narrow(x, 3, pairs, pairs);
  Exprs parts = {cos * real - sin * imaginary, sin * real + cos * imaginary};
  if (interleaved) parts = Reshape(Stack(parts, 4), With(x.shape(), 3, 2 * pairs));
  if (size != 2 * pairs) parts.push_back(Narrow(x, 3, 2 * pairs, size - 2 * pairs));
  return Concat(parts, 3);
}

Exprs ExpandRotaryEmbedding(Call& c) {
  const Expr x = SplitHeads(c[0], c.Int("num_heads", 0));
  auto table = [&](size_t input) { return c.Has(3) ? Gather(c[input], c[3]) : c[input]; };
  const Dim rotated = c.Flag("rotary_embedding_dim") ? c.Int("rotary_embedding_dim") : x.dim(3);
  c.RequireEqual(c[1].dim(-1), FloorDiv(rotated, 2), "the table's width and half the rotated part");
  const Expr y = Rotate(x, table(1).OfRank(3), table(2).OfRank(3), c.Flag("interleaved"));
  return c[0].rank() == 3 ? MergeHeads(y) : y;
}

Exprs ExpandOrtRotaryEmbedding(Call& c) {
  if (c.Flag("is_packed_batching")) Unsupported("is_packed_batching");
  const int64_t heads = c.Flag("num_heads") || c[0].rank() == 4
                            ? c.Int("num_heads", 0)
                            : c[0].StaticDim(2) / std::max<int64_t>(2 * c[2].StaticDim(1), 1);
  const Expr x = SplitHeads(c[0], heads);
  const Expr positions = c[1].rank() == 2 ? c[1] : Unsqueeze(c.Iota(x.dim(2)) + c[1], 0);
  const Expr y = Rotate(x, Gather(c[2], positions), Gather(c[3], positions), c.Flag("interleaved"));
  return c[0].rank() == 3 ? MergeHeads(y) : y;
}

// What a mask of ONNX Runtime's adds to the scores. It has ones and zeros, or each batch's length.
Expr MaskBias(Call& c, Expr mask, Expr q, Dim keys) {
  if (!mask) return {};
  Expr visible;
  if (mask.rank() == 1) {
    c.RequireEqual(mask.dim(0), q.dim(0), "the numbers of lengths and of batches");
    visible = c.Iota(keys, mask.element()) < Along(mask, 0, 4);
  } else if (mask.rank() <= 3) {
    c.RequireEqual(mask.dim(-1), keys, "the lengths of the mask and of the keys");
    visible = Reshape(mask, {mask.dim(0), 1, mask.rank() == 3 ? mask.dim(1) : 1, keys}) > 0;
  } else {
    Unsupported("a mask of rank ", mask.rank());
  }
  return Where(visible, c.Scalar(q.element(), 0), c.Float("mask_filter_value", -10000));
}

// The operands have their heads split. Gives the result with its heads merged, the keys and the
// values.
Exprs OrtAttention(Call& c, const Exprs& qkv, Expr mask, Expr bias, Expr past_key,
                   Expr past_value) {
  if (c.Flag("do_rotary") || c.Flag("past_present_share_buffer"))
    Unsupported("do_rotary or a shared buffer");
  const Expr masking = MaskBias(c, mask, qkv[0], qkv[1].dim(2) + (past_key ? past_key.dim(2) : 0));
  Attributes attributes = {{"is_causal", c.Int("unidirectional", 0)}};
  if (c.Float("scale", 0) != 0) attributes.Set("scale", static_cast<float>(c.Float("scale", 0)));
  const Exprs results =
      c.Emit("Attention",
             {qkv[0], qkv[1], qkv[2], masking ? Plus(masking, bias) : bias, past_key, past_value},
             std::move(attributes), past_key ? 3 : 1);
  return {MergeHeads(results[0]), past_key ? results[1] : qkv[1], past_key ? results[2] : qkv[2]};
}

// `projected` has the queries, keys and values side by side, and `past` the last two stacked.
Exprs PackedAttention(Call& c, Expr projected, Expr mask, Expr bias, Expr past) {
  const Ints sizes = c.attributes().Ints("qkv_hidden_sizes", Ints(3, projected.StaticDim(2) / 3));
  Exprs qkv = c.Emit("Split", {projected, c.Vector(ToShape(sizes))}, {{"axis", int64_t{2}}}, 3);
  for (Expr& part : qkv) part = SplitHeads(part, c.Positive("num_heads"));
  const Exprs results = OrtAttention(c, qkv, mask, bias, past ? Pick(past, 0, 0) : past,
                                     past ? Pick(past, 0, 1) : past);
  return {results[0], c.Wants(1) ? Stack({results[1], results[2]}, 0) : Expr()};
}

Exprs ExpandOrtAttention(Call& c) {
  const Expr projected = Plus(MatMul(c[0], c[1]), c.Optional(2));
  return PackedAttention(c, projected, c.Optional(3), c.Optional(5), c.Optional(4));
}

Exprs ExpandQAttention(Call& c) {
  const Expr projected = c.Op("com.microsoft.MatMulIntegerToFloat",
                              {c[0], c[1], c[3], c[4], c.Optional(6), c.Optional(7), c[2]});
  return PackedAttention(c, projected, c.Optional(5), {}, c.Optional(8));
}

Exprs ExpandMultiHeadAttention(Call& c) {
  if (!c.Has(1) || !c.Has(2) || c.Has(8) || c.Has(9))
    Unsupported("packed operands or a shared buffer");
  const int64_t heads = c.Positive("num_heads");
  Exprs qkv;
  Dim offset = 0;
  for (size_t i = 0; i < 3; ++i) {
    // Keys and values that come with their heads split have their bias in them.
    const bool takes_bias = c.Has(3) && c[i].rank() == 3;
    qkv.push_back(
        SplitHeads(Plus(c[i], takes_bias ? Narrow(c[3], 0, offset, c[i].dim(2)) : Expr()), heads));
    offset = offset + c[i].dim(2);
  }
  return OrtAttention(c, qkv, c.Optional(4), c.Optional(5), c.Optional(6), c.Optional(7));
}

// Each batch has a length of its own in the cache, and its new keys go right after that.
Exprs ExpandGroupQueryAttention(Call& c) {
  for (const Attribute& attribute : c.attributes()) {
    for (std::string_view name :
         {"smooth_softmax", "qk_output", "sliding_window_cache", "kv_cache_bit_width"}) {
      if (attribute.name == name && c.Int(name) > 0) Unsupported(name);
    }
  }
  for (size_t i = 11; i < c.node().inputs().size(); ++i) {
    if (c.Has(i)) Unsupported("input ", i);
  }
  if (!c.Flag("causal", true)) Unsupported("causal=0");
  const int64_t heads = c.Positive("num_heads"), kv_heads = c.Positive("kv_num_heads");
  Expr q = SplitHeads(c[0], c.Has(1) ? heads : heads + 2 * kv_heads);
  Expr k = c.Has(1) ? SplitHeads(c[1], kv_heads) : Narrow(q, 1, heads, kv_heads);
  const Expr v = c.Has(1) ? SplitHeads(c[2], kv_heads) : Narrow(q, 1, heads + kv_heads, kv_heads);
  q = Narrow(q, 1, 0, heads);

  const Dim tokens = q.dim(2), total = c[6].ReadDim();
  const Dim capacity = c.Name({Max(total, c.Has(3) ? c[3].dim(2) : 0)})[0];
  const Expr lengths = Along(Cast(c[5], kInt64) + 1, 0, 2);
  const Expr first = Where(Equal(c.Scalar(kInt64, total), tokens), 0, lengths - tokens);
  const Expr positions = first + c.Iota(tokens);
  if (c.Flag("do_rotary")) {
    const Expr ids = c.Has(9) ? c[9] : positions;
    for (Expr* x : {&q, &k})
      *x = Rotate(*x, Gather(c[7], ids), Gather(c[8], ids), c.Flag("rotary_interleaved"));
  }
  auto cached = [&](Expr past, Expr current) {
    const Expr cache = past ? PadAxis(past, 2, 0, capacity - past.dim(2))
                            : c.Fill(q.element(), 0, With(current.shape(), 2, capacity));
    return c.Op("TensorScatter", {cache, current, Flatten(first)});
  };
  const Expr keys = cached(c.Optional(3), k), values = cached(c.Optional(4), v);

  const Expr query = Reshape(positions, {q.dim(0), 1, tokens, 1}), key = c.Iota(capacity);
  Expr mask = key <= query;
  if (const int64_t window = c.Int("local_window_size", -1); window > 0)
    mask = mask & (key > query - window);
  if (c.Has(10)) mask = Where(mask, PadAxis(c[10], 3, 0, capacity - c[10].dim(3)), -kInfinity);
  Attributes attributes = {{"softcap", static_cast<float>(c.Float("softcap", 0))}};
  if (c.Float("scale", 0) != 0) attributes.Set("scale", static_cast<float>(c.Float("scale", 0)));
  return {MergeHeads(c.Op("Attention", {q, keys, values, mask}, std::move(attributes))), keys,
          values};
}

}  // namespace

Family AttentionFamily() {
  return {
      {"Attention", kContraction, ExpandAttention},
      {"LinearAttention", kOpaque},
      Widened("RotaryEmbedding", kOpaque, ExpandRotaryEmbedding),
      {"com.microsoft.Attention", kContraction, ExpandOrtAttention},
      {"com.microsoft.GroupQueryAttention", kContraction, ExpandGroupQueryAttention},
      {"com.microsoft.MultiHeadAttention", kContraction, ExpandMultiHeadAttention},
      {"com.microsoft.QAttention", kContraction, ExpandQAttention},
      Widened("com.microsoft.RotaryEmbedding", kOpaque, ExpandOrtRotaryEmbedding),
  };
}

}  // namespace smelt::server::ops
