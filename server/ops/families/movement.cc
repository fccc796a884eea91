// Operators that rearrange elements by a rule that does not depend on data.
#include <algorithm>

#include "server/ops/families/families.h"
#include "server/ops/language/arrays.h"

namespace smelt::server::ops {
namespace {

void TransposeRule(Call& c) {
  const Ints perm = c.attributes().Ints("perm");
  const Ints axes = Sequence(0, c[0].rank());
  Check(std::is_permutation(perm.begin(), perm.end(), axes.begin(), axes.end()),
        "perm is not a permutation of the axes");
  Shape shape;
  for (int64_t axis : perm) shape.push_back(c[0].dim(axis));
  c.Yield(c[0].element(), std::move(shape));
}

Exprs ReverseAxes(Call& c) {
  const Ints axes = Sequence(0, c[0].rank());
  return Transpose(c[0], {axes.rbegin(), axes.rend()});
}

// PyTorch joins empty vectors with tensors of any shape, and ONNX Runtime lets it.
Exprs FullParts(Call& c) {
  Exprs parts = c.Inputs();
  std::erase_if(parts,
                [&](const Expr& x) { return x.dim(x.rank() == 1 ? 0 : c.Int("axis")) == 0; });
  return parts;
}

bool ConcatInForm(Call& c) {
  const size_t full = FullParts(c).size();
  return full == 0 || full == c.node().inputs().size();
}

void ConcatRule(Call& c) {
  const int64_t axis = c[0].Axis(c.Int("axis"));
  Shape shape = With(c[0].shape(), axis, 0);
  for (const Expr& part : c.Inputs()) {
    Check(part.element() == c[0].element(), "the parts differ in type");
    for (int64_t i = 0; i < part.OfRank(c[0].rank()).rank(); ++i) {
      if (i != axis) c.RequireEqual(shape[i], part.dim(i), "the sizes of the other axes");
      if (i == axis || part.dim(i).is_constant())
        shape[i] = part.dim(i) + (i == axis ? shape[i] : 0);
    }
  }
  c.Yield(c[0].element(), std::move(shape));
}

std::vector<Tensor> ConcatKernel(const KernelCall& k) {
  return {Concatenated(k.inputs, NormalizeAxis(k.attributes.Int("axis", 0), std::ssize(k.shape)))};
}

void StridedSliceRule(Call& c) {
  for (size_t i = 1; i <= 3; ++i) {
    const std::optional<Dims> dims = c[i].KnownDims();
    Check(dims && std::ssize(*dims) == c[0].rank(), "it takes one known number for each axis");
  }
  c.Yield(c[0].element(), *c[3].KnownDims());
}

std::vector<Tensor> StridedSliceKernel(const KernelCall& k) {
  const Tensor& x = k.inputs[0];
  if (ElementCount(k.shape) == 0) return {Output(k.element, k.shape).tensor()};
  Ints strides = Strides(x.shape());
  int64_t offset = 0;
  for (int64_t i = 0; i < x.rank(); ++i) {
    const int64_t first = k.inputs[1].IntAt(i);
    const int64_t step = k.shape[i] > 1 ? k.inputs[2].IntAt(i) : 0;
    const int64_t last = first + (k.shape[i] - 1) * step;
    Check(std::min(first, last) >= 0 && std::max(first, last) < x.shape()[i],
          "the slice leaves the tensor");
    offset += first * strides[i];
    strides[i] *= step;
  }
  return {Strided(x, k.shape, strides, offset)};
}

// Exporters write "to the end" as the largest integer, on which arithmetic would overflow.
Dim Bounded(Dim dim) {
  const int64_t limit = 2 * kSizeRange.max;
  if (dim.is_constant()) return std::clamp(*dim.constant(), -limit, limit);
  return dim.symbol() ? Min(Max(dim, -limit), limit) : dim;
}

Exprs ExpandSlice(Call& c) {
  const Expr x = c[0];
  const Dims begins = c[1].ReadDims(), ends = c[2].ReadDims();
  const Dims axes = c.Has(3) ? ReadAxes(c[3], x.rank()) : ToShape(Sequence(0, std::ssize(begins)));
  Dims steps = c.Has(4) ? c[4].ReadDims() : Dims(begins.size(), 1);
  Check(ends.size() == begins.size() && axes.size() == begins.size() &&
            steps.size() == begins.size() && std::ssize(axes) <= x.rank(),
        "starts, ends, axes and steps differ in length");

  Dims starts(axes.size()), sizes(axes.size());
  for (size_t k = 0; k < axes.size(); ++k) {
    Dim length = 0;
    for (int64_t i = 0; i < x.rank(); ++i) length = length + IsEqual(axes[k], i) * x.dim(i);
    length = axes[k].is_constant() ? length : c.Name({length})[0];
    if (ends[k] == INT32_MAX && !length.is_constant())
      c.RequireLessEqual(length, INT32_MAX, "a sliced axis");
    steps[k] = Bounded(steps[k]);
    const Dim backward = IsNegative(steps[k]);
    const Dim stride = Max(steps[k], -steps[k]);
    c.RequireLessEqual(1, stride, "the size of a step");
    auto place = [&](Dim index, Dim least) {
      return Min(Max(Bounded(index) + IsNegative(index) * length, least), length - backward);
    };
    starts[k] = place(begins[k], 0);
    const Dim span = place(ends[k], -backward) - starts[k];
    sizes[k] = Max(CeilDiv(Select(backward, -span, span), Max(stride, 1)), 0);
  }
  const bool from_data =
      !c[1].KnownDims() || !c[2].KnownDims() || !ToConstants(axes) || !ToConstants(steps);
  if (from_data) sizes = c.Name(sizes);
  sizes = Assign(x.shape(), axes, sizes);
  return StridedSlice(x, Assign(Dims(x.rank(), 0), axes, starts),
                      Assign(Dims(x.rank(), 1), axes, steps),
                      ToConstants(axes) ? sizes : c.Name(sizes));
}

Exprs ExpandSplit(Call& c) {
  const Expr x = c[0];
  const int64_t axis = c.Int("axis", 0), count = std::ssize(c.node().outputs());
  Dims sizes;
  if (c.Has(1) && c[1].size() != 0) {
    sizes = c[1].ReadDims();
  } else {
    const Dim length = x.dim(axis), chunk = CeilDiv(length, count);
    sizes = With(Dims(count, chunk), -1, length - chunk * (count - 1));
  }
  Check(std::ssize(sizes) == count, "the number of sizes is not that of the outputs");
  Exprs parts;
  Dim start = 0;
  for (Dim size : sizes) {
    c.RequireLessEqual(0, size, "a size");
    parts.push_back(Narrow(x, axis, start, size));
    start = start + size;
  }
  c.RequireEqual(start, x.dim(axis), "the sum of the parts and the whole");
  return parts;
}

bool PadInForm(Call& c) {
  return c.String("mode", "constant") == "constant" && c[1].KnownDims() && c.Has(2) &&
         c[2].rank() == 0 && c.node().inputs().size() == 3;
}

void PadRule(Call& c) {
  Shape shape = c[0].shape();
  const Dims pads = *c[1].KnownDims();
  Check(pads.size() == 2 * shape.size(), "it takes two pads for each axis");
  Check(c[2].element() == c[0].element(), "the value is of another type than the data");
  for (size_t i = 0; i < shape.size(); ++i) {
    shape[i] = shape[i] + pads[i] + pads[shape.size() + i];
    c.RequireLessEqual(0, shape[i], "a cropped size");
  }
  c.Yield(c[0].element(), std::move(shape));
}

// The other modes repeat the data, which is a Gather.
Expr ExtendAxis(Call& c, Expr x, int64_t axis, Dim before, Dim after) {
  if (before == 0 && after == 0) return x;
  x = Narrow(x, axis, Max(-before, 0), x.dim(axis) + Min(before, 0) + Min(after, 0));
  const Dim length = x.dim(axis);
  const std::string_view mode = c.String("mode", "");
  if (mode != "edge" && mode != "wrap" && mode != "reflect")
    Invalid("there is no mode \"", mode, "\"");
  const auto repeated = [&](Dim first, Dim count) {
    const Expr index = c.Iota(count) + first;
    if (mode == "edge") return Gather(x, Clamp(index, 0, length - 1), axis);
    if (mode == "wrap") return Gather(x, index % Max(length, 1), axis);
    const Dim period = Max(2 * length - 2, 1);
    const Expr phase = index % period;
    return Gather(x, Min(phase, period - phase), axis);
  };
  before = Max(before, 0);
  after = Max(after, 0);
  if (axis + 1 < x.rank()) return repeated(-before, before + length + after);
  // Along the rows, elements are slow to gather.
  return Concat({repeated(-before, before), x, repeated(length, after)}, axis);
}

Exprs ExpandPad(Call& c) {
  Expr x = c[0];
  const Dims pads = c[1].ReadDims(), none(x.rank(), 0);
  const Dims axes = c.Has(3) ? ReadAxes(c[3], x.rank()) : ToShape(Sequence(0, x.rank()));
  Check(pads.size() == 2 * axes.size(), "it takes two pads for each axis");
  const Dims before = Assign(none, axes, Part(pads, 0, std::ssize(axes)));
  const Dims after = Assign(none, axes, Part(pads, std::ssize(axes), std::ssize(pads)));
  if (c.String("mode", "constant") == "constant") {
    return Pad(x, before, after, c.Has(2) && c[2].size() != 0 ? Term(Reshape(c[2], {})) : Term(0));
  }
  for (int64_t i = 0; i < x.rank(); ++i) x = ExtendAxis(c, x, i, before[i], after[i]);
  return x;
}

Exprs ExpandTile(Call& c) {
  const Expr x = c[0];
  const Dims repeats = c[1].ReadDims();
  Check(std::ssize(repeats) == x.rank(), "it takes one count for each axis");
  Shape single, repeated, merged;
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (repeats[i] != 1) {
      single.push_back(1);
      repeated.push_back(repeats[i]);
    }
    single.push_back(x.dim(i));
    repeated.push_back(x.dim(i));
    merged.push_back(repeats[i] * x.dim(i));
  }
  return Reshape(Expand(Reshape(x, single), repeated), merged);
}

Exprs ExpandDepthToSpace(Call& c) {
  const Expr x = c[0].OfRank(4);
  const int64_t block = c.Positive("blocksize");
  const Dim n = x.dim(0), depth = FloorDiv(x.dim(1), block * block), h = x.dim(2), w = x.dim(3);
  const Expr cells =
      c.Choice("mode", {"DCR", "CRD"}) == "DCR"
          ? Transpose(Reshape(x, {n, block, block, depth, h, w}), {0, 3, 4, 1, 5, 2})
          : Transpose(Reshape(x, {n, depth, block, block, h, w}), {0, 1, 4, 2, 5, 3});
  return Reshape(cells, {n, depth, h * block, w * block});
}

Exprs ExpandSpaceToDepth(Call& c) {
  const Expr x = c[0].OfRank(4);
  const int64_t block = c.Positive("blocksize");
  const Dim n = x.dim(0), depth = x.dim(1), h = FloorDiv(x.dim(2), block),
            w = FloorDiv(x.dim(3), block);
  const Expr cells = Transpose(
      Reshape(x, {n, depth, h, block, w, block}),
      c.Choice("mode", {"DCR", "CRD"}) == "DCR" ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4});
  return Reshape(cells, {n, depth * block * block, h, w});
}

Exprs ExpandTrilu(Call& c) {
  const Expr x = c[0];
  const Expr diagonal = Plus(Positions(x, -2), c.Has(1) ? Reshape(c[1], {}) : Expr());
  return Where(c.Flag("upper", true) ? Positions(x, -1) >= diagonal : Positions(x, -1) <= diagonal,
               x, 0);
}

Exprs ExpandCenterCropPad(Call& c) {
  const Expr x = c[0];
  const Ints axes = c.attributes().Ints("axes", Sequence(0, x.rank()));
  const Dims sizes = c[1].ReadDims();
  Check(sizes.size() == axes.size(), "it takes one size for each axis");
  Dims before(x.rank(), 0), after = before;
  for (size_t k = 0; k < axes.size(); ++k) {
    const Dim growth = sizes[k] - x.dim(axes[k]);
    const Dim front = FloorDiv(Max(growth, 0), 2) - FloorDiv(Max(-growth, 0), 2);
    before[x.Axis(axes[k])] = front;
    after[x.Axis(axes[k])] = growth - front;
  }
  return Pad(x, before, after);
}

}  // namespace

Family MovementFamily() {
  return {
      {.signature = "Transpose<perm>",
       .op_class = kMovement,
       .expand = ReverseAxes,
       .infer = TransposeRule,
       .kernel =
           [](const KernelCall& k) {
             return std::vector{Transposed(k.inputs[0], k.attributes.Ints("perm"))};
           },
       .in_form = [](Call& c) { return c.attributes().Has("perm"); },
       .contents = Moved},
      {.signature = "Concat<axis>(parts...)",
       .op_class = kMovement,
       .expand = [](Call& c) -> Exprs { return Concat(FullParts(c), c.Int("axis")); },
       .infer = ConcatRule,
       .kernel = ConcatKernel,
       .in_form = ConcatInForm,
       .contents = Moved<~uint64_t{0}>},
      {.signature = "smelt.StridedSlice(x starts steps sizes)",
       .op_class = kMovement,
       .infer = StridedSliceRule,
       .kernel = StridedSliceKernel,
       .contents = Moved},
      {.signature = "Pad<mode>(x pads value axes)",
       .op_class = kMovement,
       .expand = ExpandPad,
       .infer = PadRule,
       .kernel =
           [](const KernelCall& k) {
             return std::vector{Padded(k.inputs[0], k.inputs[1].ToInts(), k.inputs[2])};
           },
       .in_form = PadInForm,
       .contents = Moved<0b101>},

      {"CenterCropPad<axes>(x shape)", kMovement, ExpandCenterCropPad},
      {"DepthToSpace<blocksize mode>", kMovement, ExpandDepthToSpace},
      {"Slice(x starts ends axes steps)", kMovement, ExpandSlice},
      {"SpaceToDepth<blocksize mode>", kMovement, ExpandSpaceToDepth},
      {"Split<axis num_outputs>(x sizes)", kMovement, ExpandSplit},
      {"Tile(x repeats)", kBroadcast, ExpandTile},
      {"Trilu<upper>(x k)", kMovement, ExpandTrilu},
  };
}

}  // namespace smelt::server::ops
