// Operators that read a tensor between its elements.
#include <cmath>

#include "server/ops/families/families.h"
#include "server/ops/families/window.h"

namespace smelt::server::ops {
namespace {

// A nearest_mode for opset 10, which rounds up when it shrinks and down when it grows.
constexpr std::string_view kOldRounding = "opset_10";

// The weight of an element at that distance from the point that is read.
Expr Kernel(bool is_cubic, Expr distance, double a = -0.75) {
  const Expr d = Abs(distance);
  if (!is_cubic) return Max(1 - d, 0);
  return Where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1,
               Where(d < 2, (((d - 5) * d + 8) * d - 4) * a, 0));
}

// A whole number in a float, as an index that is safe whatever the float.
Expr Index(Expr place, Dim length) {
  return Clamp(Cast(Clamp(place, 0, length), kInt64), 0, length - 1);
}

Expr IsInside(Expr place, Dim length) { return (place >= 0) & (place <= length - 1); }

// One axis of a Resize. Coordinates are float32, and round as ONNX Runtime's do.
struct ResizedAxis {
  int64_t axis;
  Dim from;
  Dim to;
  Expr scale;
  Expr extent;  // `to`, before it is rounded
  Expr roi_start, roi_end;
};

std::optional<double> KnownReal(Expr x) {
  return x.value()->constant() ? std::optional(x.value()->constant()->DoubleAt(0)) : std::nullopt;
}

Dim ScaledSize(Dim size, Expr scale) {
  // These products are exact, so the size can stay an expression.
  if (const double steps = KnownReal(scale).value_or(0) * 256;
      steps >= 1 && steps <= 65536 && steps == std::floor(steps)) {
    return FloorDiv(size * static_cast<int64_t>(steps), 256);
  }
  return Max(Cast(scale * size, kInt64).ReadDim(), 0);
}

std::vector<ResizedAxis> ResizedAxes(Call& c) {
  const Expr x = c[0];
  const Ints axes = c.attributes().Ints("axes", Sequence(0, x.rank()));
  const int64_t count = std::ssize(axes);
  const bool has_sizes = c.Has(3) && c[3].size() != 0;
  const Dims sizes = has_sizes ? c[3].ReadDims() : Dims{};
  c.RequireEqual(c[has_sizes ? 3 : 2].size(), count, "the numbers of sizes or scales and of axes");
  const std::string_view policy = c.String("keep_aspect_ratio_policy", "stretch");

  std::vector<ResizedAxis> resized;
  Expr common;
  for (int64_t k = 0; k < count; ++k) {
    ResizedAxis r{x.Axis(axes[k]), x.dim(axes[k])};
    r.scale = has_sizes ? c.Scalar(kFloat32, sizes[k]) / r.from : Pick(c[2], 0, k);
    r.to = has_sizes ? sizes[k] : ScaledSize(r.from, r.scale);
    r.extent = has_sizes ? c.Scalar(kFloat32, r.to) : r.scale * r.from;
    if (c.String("coordinate_transformation_mode", "") == "tf_crop_and_resize") {
      r.roi_start = Cast(Pick(c[1], 0, k), kFloat32);
      r.roi_end = Cast(Pick(c[1], 0, count + k), kFloat32);
    }
    common = k == 0                   ? r.scale
             : policy == "not_larger" ? Min(common, r.scale)
                                      : Max(common, r.scale);
    resized.push_back(r);
  }
  for (ResizedAxis& r : resized) {
    if (has_sizes && policy != "stretch") {
      r.scale = common;
      r.extent = common * r.from;
      r.to = Max(Cast(r.extent + 0.5, kInt64).ReadDim(), 0);
    }
    r.to = c.Name({r.to})[0];
  }
  const bool is_exact = has_sizes && policy == "stretch";
  std::erase_if(resized, [&](const ResizedAxis& r) {
    const bool is_whole =
        !r.roi_start || (KnownReal(r.roi_start) == 0 && KnownReal(r.roi_end) == 1);
    return is_whole && Proven(Equal(r.from, r.to)) && (is_exact || KnownReal(r.scale) == 1);
  });
  return resized;
}

// Where each element of the result lies in the input.
Expr SourceCoordinates(Call& c, const ResizedAxis& r) {
  const std::string_view mode = c.String("coordinate_transformation_mode", "half_pixel");
  const Expr i = c.Iota(r.to, kFloat32);
  auto centres = [&] { return (i + 0.5) / r.scale - 0.5; };
  if (mode == "half_pixel") return centres();
  if (mode == "asymmetric") return i / r.scale;
  if (mode == "tf_half_pixel_for_nn") return (i + 0.5) / r.scale;
  if (mode == "half_pixel_symmetric") return centres() + (1 - r.to / r.extent) * r.from / 2;
  const Expr is_single = c.Scalar(kInt64, r.to) <= 1;
  if (mode == "pytorch_half_pixel") return Where(is_single, 0, centres());
  if (mode == "align_corners") return Where(is_single, 0, i * (r.from - 1) / (r.extent - 1));
  if (mode != "tf_crop_and_resize")
    Invalid("there is no coordinate_transformation_mode \"", mode, "\"");
  const Expr span = (r.roi_end - r.roi_start) * (r.from - 1);
  return r.roi_start * (r.from - 1) + Where(is_single, span / 2, i * span / (r.extent - 1));
}

Expr Nearest(Call& c, Expr x, const ResizedAxis& r, Expr source) {
  const std::string_view rounding = c.String("nearest_mode", "round_prefer_floor");
  const std::string_view mode = c.String("coordinate_transformation_mode", "half_pixel");
  const bool repeats = rounding == "floor"
                           ? mode == "asymmetric"
                           : rounding.starts_with("round") && mode.ends_with("half_pixel");
  const Dim factor = FloorDiv(r.to, r.from);
  if (repeats && factor.is_constant() && factor * r.from == r.to &&
      KnownReal(r.scale).value_or(*factor.constant()) == *factor.constant()) {
    return Repeat(x, r.axis, factor);
  }
  if (rounding == kOldRounding) {
    return Gather(x, Index(Where(r.scale < 1, Apply("Ceil", source), Floor(source)), r.from),
                  r.axis);
  }
  const Expr nearest = rounding == "floor"               ? Floor(source)
                       : rounding == "ceil"              ? Apply("Ceil", source)
                       : rounding == "round_prefer_ceil" ? Floor(source + 0.5)
                                                         : Apply("Ceil", source - 0.5);
  return Gather(x, Index(nearest, r.from), r.axis);
}

Expr Interpolate(Call& c, Expr x, const ResizedAxis& r, Expr source) {
  const bool is_cubic = c.String("mode", "") == "cubic", antialias = c.Flag("antialias");
  // To remove aliasing, the kernel widens by as much as the axis shrinks.
  const Expr narrowing = antialias ? Min(r.scale, 1) : c.Scalar(kFloat32, 1);
  const Dim radius =
      c.Name({Max(Cast(Apply("Ceil", (is_cubic ? 2 : 1) / narrowing), kInt64).ReadDim(), 1)})[0];
  const Expr places = Floor(source) + Along(c.Iota(2 * radius, kFloat32) + (1 - radius), 0, 2);
  Expr weights = Kernel(is_cubic, (places - source) * narrowing, c.Float("cubic_coeff_a", -0.75F));
  if (c.Flag("exclude_outside")) weights = Where(IsInside(places, r.from), weights, 0);
  if (antialias || c.Flag("exclude_outside")) weights = weights / Sum(weights, {0});
  weights = Cast(weights, x.element());
  const Expr indices = Index(places, r.from);

  if (antialias) {
    const Expr taps = Gather(x, indices, r.axis);
    const Shape shape = Join(weights.shape(), Shape(x.rank() - r.axis - 1, 1));
    return Squeeze(Sum(taps * Reshape(weights, shape), {r.axis}), r.axis);
  }
  Expr total;
  for (int64_t tap = 0; tap < (is_cubic ? 4 : 2); ++tap) {
    total = Plus(
        Gather(x, Pick(indices, 0, tap), r.axis) * Along(Pick(weights, 0, tap), r.axis, x.rank()),
        total);
  }
  return total;
}

Exprs ExpandResize(Call& c) {
  const bool is_nearest = c.String("mode", "nearest") == "nearest";
  const bool rounds = !is_nearest && !IsFloat(c[0].element());
  const std::vector<ResizedAxis> axes = ResizedAxes(c);
  Expr x = rounds ? Cast(c[0], kFloat64) : c[0], inside;
  // The last axis first, while there is least to gather from element by element.
  for (auto r = axes.rbegin(); r != axes.rend(); ++r) {
    const Expr source = SourceCoordinates(c, *r);
    x = is_nearest ? Nearest(c, x, *r, source) : Interpolate(c, x, *r, source);
    if (!r->roi_start) continue;
    const Expr here = Along(IsInside(source, r->from), r->axis, x.rank());
    inside = inside ? inside & here : here;
  }
  if (inside) x = Where(inside, x, c.Float("extrapolation_value", 0));
  return rounds ? Apply("Round", x) : x;
}

// Import converts every other old form.
Exprs ExpandOldNearestResize(Call& c) {
  return c.Op("Resize", {c[0], Expr(), c[1]},
              {{"coordinate_transformation_mode", std::string("asymmetric")},
               {"nearest_mode", std::string(kOldRounding)}});
}

// An element along one axis that a point reads. What is outside counts as 0.
struct Tap {
  Expr index;
  Expr weight;
  Expr inside;  // left out if it always is
};
using Taps = std::vector<Tap>;

// The taps of a point in the flattened axes, from those along each axis.
Taps Combine(const Taps& outer, const Taps& inner, Dim inner_length) {
  if (outer.empty()) return inner;
  Taps taps;
  for (const Tap& a : outer) {
    for (const Tap& b : inner) {
      taps.push_back({a.index * inner_length + b.index, a.weight * b.weight,
                      a.inside ? a.inside & b.inside : Expr()});
    }
  }
  return taps;
}

// `planes` is [N,C,D] and the taps are [N,1,P]; the result is [N,C,P].
Expr Sample(Expr planes, const Taps& taps) {
  Expr total;
  for (const Tap& tap : taps) {
    const Expr read =
        GatherElements(planes, Expand(tap.index, With(planes.shape(), 2, tap.index.dim(2))), 2);
    const Expr term = read * Cast(tap.weight, read.element());
    total = Plus(tap.inside ? Where(tap.inside, term, 0) : term, total);
  }
  return total;
}

Taps LinearTaps(Expr point, Dim length) {
  Taps taps;
  for (int offset = 0; offset < 2; ++offset) {
    const Expr place = Floor(point) + offset;
    taps.push_back({Index(place, length), Kernel(false, place - point), IsInside(place, length)});
  }
  return taps;
}

Taps GridTaps(Call& c, Expr normalized, Dim length) {
  const std::string_view mode = c.String("mode", "linear"),
                         padding = c.String("padding_mode", "zeros");
  const bool corners = c.Flag("align_corners"), is_cubic = mode.ends_with("cubic");
  Expr point = corners ? (normalized + 1) / 2 * (length - 1) : ((normalized + 1) * length - 1) / 2;
  const double margin = corners ? 0 : 0.5;
  if (padding == "border") {
    point = Where((point >= -margin) & (point - margin <= length - 1), point,
                  Clamp(point, 0, length - 1));
  }
  Taps taps;
  const int64_t radius = is_cubic ? 2 : 1;
  for (int64_t offset = 1 - radius; offset <= (mode == "nearest" ? 0 : radius); ++offset) {
    Expr place = mode == "nearest" ? Apply("Round", point) : Floor(point) + offset;
    const Expr weight =
        mode == "nearest" ? c.Scalar(point.element(), 1) : Kernel(is_cubic, place - point);
    if (padding == "reflection") {
      const Dim period = Max(2 * length - (corners ? 2 : 0), 1);
      const Expr phase = Apply("Mod", Abs(place + margin), period, {{"fmod", int64_t{1}}});
      place = Min(phase, period - phase) - margin;
    }
    taps.push_back(
        {Index(place, length), weight, padding == "zeros" ? IsInside(place, length) : Expr()});
  }
  return taps;
}

Exprs ExpandGridSample(Call& c) {
  const Expr x = c[0], grid = c[1].OfRank(x.rank());
  const int64_t spatial = x.rank() - 2;
  if (spatial < 1 || spatial > 3 || !IsFloat(x.element()))
    Unsupported("on ", x.value()->type().ToString());
  c.RequireEqual(grid.dim(-1), spatial, "the numbers of coordinates and of spatial axes");
  const Shape points = Part(grid.shape(), 1, 1 + spatial);
  Taps taps;
  for (int64_t i = 0; i < spatial; ++i) {
    const Expr normalized =
        Reshape(Pick(grid, -1, spatial - 1 - i), {x.dim(0), 1, Product(points)});
    taps = Combine(taps, GridTaps(c, normalized, x.dim(2 + i)), x.dim(2 + i));
  }
  const Expr planes = Reshape(x, {x.dim(0), x.dim(1), Product(Part(x.shape(), 2, x.rank()))});
  return Reshape(Sample(planes, taps), Join({x.dim(0), x.dim(1)}, points));
}

Exprs ExpandAffineGrid(Call& c) {
  const Expr theta = c[0].OfRank(3);
  const Dims size = c[1].ReadDims();
  const Shape points = Part(size, 2, std::ssize(size));
  const int64_t rank = std::ssize(points);
  auto column = [&](int64_t i) {
    return Reshape(Pick(theta, 2, i), Join(With(Shape(rank + 1, 1), 0, theta.dim(0)), {rank}));
  };
  Expr grid = column(rank);
  for (int64_t i = 0; i < rank; ++i) {
    const Expr twice = c.Iota(points[i], theta.element()) * 2;
    const Expr normalized =
        c.Flag("align_corners") ? twice / Max(points[i] - 1, 1) - 1 : (twice + 1) / points[i] - 1;
    grid = grid + Along(normalized, 1 + i, rank + 2) * column(rank - 1 - i);
  }
  return grid;
}

// Samples the input where the offsets say, which leaves a matrix product.
Exprs ExpandDeformConv(Call& c) {
  const Expr x = c[0], weights = c[1].OfRank(x.rank());
  const Window window(c, ToConstants(Part(weights.shape(), 2, x.rank())).value_or(Ints{}));
  const int64_t rank = window.rank(), groups = c.Int("group", 1),
                offset_groups = c.Int("offset_group", 1);
  if (rank < 1 || rank > 3 || groups < 1 || offset_groups < 1)
    Unsupported("its kernel or its groups");
  const Shape counts = window.Counts(c, x), kernel = ToShape(window.kernel);
  const Dim images = x.dim(0) * offset_groups, points = Product(kernel) * Product(counts);
  const Expr offsets = Reshape(c[2], Join(Join({images}, kernel), Join({rank}, counts)));
  Taps taps;
  for (int64_t i = 0; i < rank; ++i) {
    const Expr offset = Pick(offsets, 1 + rank, i);
    const Expr regular = Positions(offset, 1 + i) * window.dilations[i] +
                         Positions(offset, 1 + rank + i) * window.strides[i] - window.before[i];
    const Expr point = Reshape(offset + Cast(regular, x.element()), {images, 1, points});
    taps = Combine(taps, LinearTaps(point, x.dim(2 + i)), x.dim(2 + i));
  }
  Expr columns = Sample(Reshape(x, {images, FloorDiv(x.dim(1), offset_groups),
                                    Product(Part(x.shape(), 2, x.rank()))}),
                        taps);
  if (c.Has(4)) columns = columns * Reshape(c[4], {images, 1, points});
  const Dim depth = weights.dim(1) * Product(kernel);
  const Expr y = MatMul(Reshape(weights, {groups, FloorDiv(weights.dim(0), groups), depth}),
                        Reshape(columns, {x.dim(0), groups, depth, Product(counts)}));
  return Plus(Reshape(y, Join({x.dim(0), weights.dim(0)}, counts)),
              Along(c.Optional(3), 1, x.rank()));
}

// Works on [regions, rows, samples of a row, columns, samples of a column, channels]. Every region
// has as many samples as the one with most, and those that it does not have are masked.
Exprs ExpandRoiAlign(Call& c) {
  const Expr x = c[0].OfRank(4), boxes = c[1].OfRank(2) * c.Float("spatial_scale", 1);
  const bool is_centred = c.String("coordinate_transformation_mode", "half_pixel") == "half_pixel";
  const Ints bins = {c.Int("output_height", 1), c.Int("output_width", 1)};
  Taps taps = {{Along(c[2], 0, 6), c.Scalar(x.element(), 1), c.Scalar(kBool, 1)}};
  Expr exists = c.Scalar(kBool, 1), count = c.Scalar(x.element(), 1);
  for (int64_t i = 0; i < 2; ++i) {
    const Dim length = x.dim(2 + i);
    const Expr start = Along(Pick(boxes, 1, 1 - i), 0, 6),
               side = Along(Pick(boxes, 1, 3 - i), 0, 6) - start;
    const Expr bin = (is_centred ? side : Max(side, 1)) / bins[i];
    const Expr samples = c.Int("sampling_ratio", 0) > 0
                             ? c.Scalar(x.element(), c.Int("sampling_ratio"))
                             : Max(Apply("Ceil", bin), 0);
    const Dim most =
        Cast(Max(Reduce("ReduceMax", samples, Sequence(0, samples.rank())), 1), kInt64).ReadDim();
    const Expr sample = Along(c.Iota(c.Name({most})[0], x.element()), 2 + 2 * i, 6);
    const Expr point = start - (is_centred ? 0.5 : 0) +
                       Along(c.Iota(bins[i], x.element()), 1 + 2 * i, 6) * bin +
                       (sample + 0.5) * bin / samples;
    Taps along = LinearTaps(Clamp(point, 0, length - 1), length);
    for (Tap& tap : along) tap.inside = (point >= -1) & (point <= length);
    taps = Combine(taps, along, length);
    exists = exists & (sample < samples);
    count = count * samples;
  }
  const bool takes_max = c.String("mode", "avg") == "max";
  const Expr pixels = Reshape(MoveAxis(x, 1, 3), {x.dim(0) * x.dim(2) * x.dim(3), x.dim(1)});
  Expr value;
  for (const Tap& tap : taps) {
    const Expr term = Where(tap.inside, Gather(pixels, Squeeze(tap.index, 5)) * tap.weight, 0);
    value = takes_max && value ? Max(term, value) : Plus(term, value);
  }
  const Expr pooled =
      takes_max ? Where(count > 0, Reduce("ReduceMax", Where(exists, value, -kInfinity), {2, 4}), 0)
                : Sum(Where(exists, value, 0), {2, 4}) / Max(count, 1);
  return MoveAxis(Reshape(pooled, {boxes.dim(0), bins[0], bins[1], x.dim(1)}), 3, 1);
}

}  // namespace

Family ResamplingFamily() {
  return {
      Widened("AffineGrid", kOpaque, ExpandAffineGrid),
      Widened("DeformConv", kOpaque, ExpandDeformConv),
      Widened("GridSample", kOpaque, ExpandGridSample),
      Widened("Resize", kOpaque, ExpandResize),
      Widened("ai.onnx.legacy.Resize", kOpaque, ExpandOldNearestResize),
      Widened("RoiAlign", kOpaque, ExpandRoiAlign),
  };
}

}  // namespace smelt::server::ops
