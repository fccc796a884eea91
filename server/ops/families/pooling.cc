// Pools: a Pad where one is needed, smelt.Windows, and a reduction over the windows' own axes.
#include <algorithm>

#include "server/ops/families/families.h"
#include "server/ops/families/window.h"
#include "server/ops/language/arrays.h"

namespace smelt::server::ops {
namespace {

void WindowsRule(Call& c) {
  const Window window(c, c.attributes().Ints("kernel_shape"));
  Check(c.attributes().Has("strides") && c.attributes().Has("dilations") &&
            !c.attributes().Has("pads"),
        "it takes strides and dilations, and no pads");
  const Shape counts = window.Counts(c, c[0]);
  c.Yield(c[0].element(), Join(Join(Part(c[0].shape(), 0, 2), counts), ToShape(window.kernel)));
}

std::vector<Tensor> WindowsKernel(const KernelCall& k) {
  return {
      Windowed(k.inputs[0], k.shape, k.attributes.Ints("strides"), k.attributes.Ints("dilations"))};
}

class Pool {
 public:
  explicit Pool(Call& c) : c_(c), window_(c, c.attributes().Ints("kernel_shape")) {
    window_.FitTo(c, c[0]);
    reach_ = window_.after;
    for (int64_t i = 0; i < window_.rank(); ++i) {
      const Dim size = c[0].dim(2 + i) + window_.before[i], stride = window_.strides[i];
      const Dim slack = size + window_.after[i] - window_.Span(i);
      if (c.Flag("ceil_mode") && stride != 1) {
        // The last window may hang over the padding, but must not start in it.
        const Dim last = Min(CeilDiv(slack, stride), FloorDiv(size - 1, stride));
        reach_[i] = last * stride + window_.Span(i) - size;
      } else if (slack.is_constant() && Proven(LessEqual(0, slack))) {
        reach_[i] = Max(reach_[i] - Mod(slack, stride), 0);  // no window reads the rest
      }
    }
  }

  const Window& window() const { return window_; }
  const Dims& reach() const { return reach_; }
  Ints KernelAxes() const { return Sequence(2 + window_.rank(), 2 + 2 * window_.rank()); }

  Expr Slide(Expr padded) const { return c_.Op("smelt.Windows", padded, window_.ToAttributes()); }
  Expr Windows(Expr x, const Term& padding) const {
    return Slide(Pad(x, window_.before, reach_, padding));
  }
  // Drops the windows' own axes, once they are reduced.
  Expr Result(Expr reduced) const {
    return Reshape(reduced, Part(reduced.shape(), 0, 2 + window_.rank()));
  }

 private:
  Call& c_;
  Window window_;
  Dims reach_;  // the padding at the end that windows read
};

Exprs ExpandMaxPool(Call& c) {
  const Expr x = c[0];
  const Pool pool(c);
  const Expr windows = pool.Windows(x, -kInfinity);
  const Expr largest = Reduce("ReduceMax", windows, pool.KernelAxes());
  if (!c.Wants(1)) return pool.Result(largest);

  const Expr order = c.Iota(x.size());
  const Expr places = pool.Windows(Reshape(order, x.shape()), INT64_MAX);
  const Expr is_largest = Equal(windows, largest) | Not(Equal(windows, windows));
  Expr first =
      pool.Result(Reduce("ReduceMin", Where(is_largest, places, INT64_MAX), pool.KernelAxes()));
  if (c.Flag("storage_order")) {
    Shape reversed = x.shape();
    Ints perm = Sequence(0, x.rank());
    std::reverse(reversed.begin() + 2, reversed.end());
    std::reverse(perm.begin() + 2, perm.end());
    first = Gather(Flatten(Transpose(Reshape(order, reversed), perm)), first);
  }
  return {pool.Result(largest), first};
}

Exprs ExpandAveragePool(Call& c) {
  const Expr x = c[0];
  const Pool pool(c);
  const Window& window = pool.window();
  const Expr total = Sum(pool.Windows(x, 0), pool.KernelAxes());

  // The divisor is the same sum over ones, where some window reads padding that does not count.
  Shape counted = With(With(x.shape(), 0, 1), 1, 1);
  Dims before = window.before, after = pool.reach();
  bool is_uniform = true;
  for (int64_t i = 0; i < window.rank(); ++i) {
    if (c.Flag("count_include_pad")) {
      counted[2 + i] = counted[2 + i] + before[i] + window.after[i];
      before[i] = 0;
      after[i] = after[i] - window.after[i];
    }
    is_uniform = is_uniform && before[i] == 0 && Proven(LessEqual(after[i], 0));
  }
  if (is_uniform) return pool.Result(total / Product(ToShape(window.kernel)));
  return pool.Result(total / Sum(pool.Slide(Pad(c.Fill(x.element(), 1, counted), before, after)),
                                 pool.KernelAxes()));
}

Expr LpNorm(Call& c, Expr x, const Ints& axes) {
  const int64_t p = c.Int("p", 2);
  if (p == 2) return Sqrt(Sum(x * x, axes));
  return Pow(Sum(Pow(Abs(x), p), axes), 1.0 / p);
}

Exprs ExpandLpPool(Call& c) {
  const Pool pool(c);
  return pool.Result(LpNorm(c, pool.Windows(c[0], 0), pool.KernelAxes()));
}

Exprs ExpandMaxUnpool(Call& c) {
  const Window window(c, c.attributes().Ints("kernel_shape"));
  const Expr x = c[0].OfRank(window.rank() + 2);
  Shape shape = x.shape();
  for (int64_t i = 0; i < window.rank(); ++i) {
    shape[2 + i] = (shape[2 + i] - 1) * window.strides[i] + window.kernel[i] - window.before[i] -
                   window.after[i];
  }
  const Expr zeros = c.Fill(x.element(), 0, {Product(shape)});
  const Expr y = Reshape(c.Op("ScatterElements", {zeros, Flatten(c[1]), Flatten(x)}), shape);
  if (!c.Has(2)) return y;
  Dims growth = c[2].ReadDims();
  Check(growth.size() == shape.size(), "output_shape is of another rank than the data");
  for (size_t i = 0; i < shape.size(); ++i) growth[i] = growth[i] - shape[i];
  return Pad(y, Dims(shape.size(), 0), growth);
}

Ints SpatialAxes(Call& c) { return Sequence(2, c[0].rank()); }

}  // namespace

Family PoolingFamily() {
  return {
      {.name = "smelt.Windows",
       .op_class = kMovement,
       .infer = WindowsRule,
       .kernel = WindowsKernel},
      Widened("AveragePool", kReduction, ExpandAveragePool),
      Widened("GlobalAveragePool", kReduction,
              [](Call& c) -> Exprs { return Mean(c[0], SpatialAxes(c)); }),
      Widened("GlobalLpPool", kReduction,
              [](Call& c) -> Exprs { return LpNorm(c, c[0], SpatialAxes(c)); }),
      {"GlobalMaxPool", kReduction,
       [](Call& c) -> Exprs { return Reduce("ReduceMax", c[0], SpatialAxes(c)); }},
      Widened("LpPool", kReduction, ExpandLpPool),
      {"MaxPool", kReduction, ExpandMaxPool},
      {"MaxUnpool", kOpaque, ExpandMaxUnpool},
  };
}

}  // namespace smelt::server::ops
