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
  Pool(Call& c, Expr x) : c_(c), window_(c, c.attributes().Ints("kernel_shape")) {
    window_.FitTo(c, x);
    reach_ = window_.after;
    for (int64_t i = 0; i < window_.rank(); ++i) {
      const Dim size = x.dim(2 + i) + window_.before[i], stride = window_.strides[i];
      const Dim slack = size + window_.after[i] - window_.Span(i);
      // The last window may hang over the padding, but must not start in it. Without ceil_mode only
      // a first one may, as in ONNX Runtime, which rounds a negative slack towards zero.
      const bool rounds_up = c.Flag("ceil_mode") && stride != 1;
      Dim last = rounds_up ? Min(CeilDiv(slack, stride), FloorDiv(size - 1, stride))
                           : FloorDiv(slack, stride);
      c.RequireLessEqual(1 - 2 * stride, slack, "the window");
      const bool assumes_one = MayAssumeOf(c, slack) && !slack.is_constant();
      if (assumes_one) c.RequireLessEqual(1 - stride, slack, "the window");
      const bool has_one = assumes_one || Proven(LessEqual(1 - stride, slack));
      counts_.push_back(Max(last, has_one ? 0 : Min(FloorDiv(slack + stride - 1, stride), 0)) + 1);
      if (!has_one || stride != 1) last = Max(last, 0);
      const Dim read = last * stride + window_.Span(i) - size;
      reach_[i] = rounds_up             ? read
                  : slack.is_constant() ? Max(read, 0)
                                        : reach_[i] + (has_one && stride == 1 ? 0 : Max(-slack, 0));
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
    const Expr all = Reshape(reduced, Part(reduced.shape(), 0, 2 + window_.rank()));
    return StridedSlice(all, Dims(all.rank(), 0), Dims(all.rank(), 1),
                        Join(Part(all.shape(), 0, 2), counts_));
  }

 private:
  Call& c_;
  Window window_;
  Dims reach_;    // the padding at the end that windows read
  Shape counts_;  // of windows; one is computed even where there is none
};

// A large window's maximum is found along one axis after another.
Expr SeparateMaxPools(Call& c, const Window& window) {
  const int64_t rank = window.rank();
  Expr x = c[0];
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    Ints kernel(rank, 1), strides(rank, 1), dilations(rank, 1), pads(2 * rank);
    kernel[axis] = window.kernel[axis];
    strides[axis] = window.strides[axis];
    dilations[axis] = window.dilations[axis];
    pads[axis] = window.before[axis].constant().value();
    pads[rank + axis] = window.after[axis].constant().value();
    x = c.Op("MaxPool", x,
             {{"kernel_shape", kernel},
              {"strides", strides},
              {"dilations", dilations},
              {"pads", pads},
              {"ceil_mode", c.Int("ceil_mode", 0)}});
  }
  return x;
}

bool SuitsSeparatePools(const Window& window) {
  constexpr int64_t kSmallestSide = 5;
  const std::optional<Ints> pads = ToConstants(Join(window.before, window.after));
  return window.rank() > 1 && std::ranges::min(window.kernel) >= kSmallestSide &&
         std::ranges::max(window.strides) <= 2 && pads && std::ranges::min(*pads) >= 0;
}

Exprs ExpandMaxPool(Call& c) {
  const Expr x = c[0];
  const Pool pool(c, c[0]);
  if (!c.Wants(1) && SuitsSeparatePools(pool.window())) return SeparateMaxPools(c, pool.window());
  const Expr windows = pool.Windows(x, -kInfinity);
  const Expr largest = Reduce("ReduceMax", windows, pool.KernelAxes());
  if (!c.Wants(1)) return pool.Result(largest);

  const Expr order = c.Iota(x.size());
  const Expr places = pool.Windows(Reshape(order, x.shape()), INT64_MAX);
  const Shape listed =
      Join(Part(windows.shape(), 0, x.rank()), {Product(ToShape(pool.window().kernel))});
  const Expr best =
      GatherElements(Reshape(places, listed), ArgMax(Reshape(windows, listed), -1), -1);
  // Padding wins only where all else is as low.
  Expr first = pool.Result(
      Where(Equal(best, INT64_MAX), Reduce("ReduceMin", Reshape(places, listed), {-1}), best));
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
  const Pool pool(c, c[0]);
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
  const Pool pool(c, c[0]);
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
  // The indices count in the shape that was pooled, as ONNX Runtime and PyTorch have it.
  if (c.Has(2)) shape = c.Name(c[2].ReadDims());
  const Expr zeros = c.Fill(x.element(), 0, {Product(shape)});
  return Reshape(c.Op("ScatterElements", {zeros, Flatten(c[1]), Flatten(x)}), shape);
}

Exprs ExpandNhwcMaxPool(Call& c) {
  return MoveAxis(c.Op("MaxPool", MoveAxis(c[0], -1, 1), c.attributes()), 1, -1);
}

Ints SpatialAxes(Call& c) { return Sequence(2, c[0].rank()); }

}  // namespace

Expr MeanOverKernel(Call& c, Expr x) {
  const Pool pool(c, x);
  return pool.Result(Mean(pool.Windows(x, 0), pool.KernelAxes()));
}

Family PoolingFamily() {
  return {
      {.signature = "smelt.Windows<dilations kernel_shape strides>",
       .op_class = kMovement,
       .infer = WindowsRule,
       .kernel = WindowsKernel},
      Widened(
          "AveragePool<auto_pad dilations kernel_shape pads strides ceil_mode count_include_pad>",
          kReduction, ExpandAveragePool),
      Widened("GlobalAveragePool", kReduction,
              [](Call& c) -> Exprs { return Mean(c[0], SpatialAxes(c)); }),
      Widened("GlobalLpPool<p>", kReduction,
              [](Call& c) -> Exprs { return LpNorm(c, c[0], SpatialAxes(c)); }),
      {"GlobalMaxPool", kReduction,
       [](Call& c) -> Exprs { return Reduce("ReduceMax", c[0], SpatialAxes(c)); }},
      Widened("LpPool<auto_pad dilations kernel_shape pads strides ceil_mode p>", kReduction,
              ExpandLpPool),
      {"MaxPool<auto_pad dilations kernel_shape pads strides ceil_mode storage_order>", kReduction,
       ExpandMaxPool},
      {"MaxUnpool<kernel_shape pads strides>(x indices shape)", kOpaque, ExpandMaxUnpool},
      {"com.microsoft.NhwcMaxPool<auto_pad dilations kernel_shape pads strides ceil_mode>",
       kReduction, ExpandNhwcMaxPool},
  };
}

}  // namespace smelt::server::ops
