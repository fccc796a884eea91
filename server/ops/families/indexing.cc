// Operators whose data says where elements come from or go.
#include <algorithm>
#include <cmath>

#include "server/ops/families/families.h"
#include "server/ops/language/arithmetic.h"
#include "server/ops/language/arrays.h"

namespace smelt::server::ops {
namespace {

int64_t Wrapped(int64_t index, int64_t size) {
  if (index < -size || index >= size)
    Invalid("the index ", index, " is outside an axis of size ", size);
  return index < 0 ? index + size : index;
}

Expr Indices(Call& c) {
  Check(c[1].element() == kInt64 || c[1].element() == kInt32, "the indices are not int32 or int64");
  return c[1];
}

// Blocks of consecutive elements of the indexed tensor, in the order of the indices.
struct Places {
  Ints offsets;
  int64_t block;
};

Places GatherPlaces(const KernelCall& k) {
  const Ints& shape = k.inputs[0].shape();
  const int64_t rank = std::ssize(shape), axis = NormalizeAxis(k.attributes.Int("axis", 0), rank);
  Places places{{}, Extent(shape, axis + 1, rank)};
  const Ints indices = k.inputs[1].ToInts();
  for (int64_t outer = 0; outer < Extent(shape, 0, axis); ++outer) {
    for (int64_t index : indices) {
      places.offsets.push_back((outer * shape[axis] + Wrapped(index, shape[axis])) * places.block);
    }
  }
  return places;
}

Places ElementPlaces(const KernelCall& k) {
  const Ints& shape = k.inputs[0].shape();
  const int64_t axis = NormalizeAxis(k.attributes.Int("axis", 0), std::ssize(shape));
  Ints strides = Strides(shape);
  const int64_t stride = std::exchange(strides[axis], 0);
  Places places{k.inputs[1].ToInts(), 1};
  auto next = places.offsets.begin();
  ForEachRun(k.inputs[1].shape(), {strides}, [&](const Run& run) {
    for (int64_t i = 0; i < run.length; ++i, ++next) {
      *next = run.offsets[0] + i * run.steps[0] + Wrapped(*next, shape[axis]) * stride;
    }
  });
  return places;
}

Places TuplePlaces(const KernelCall& k) {
  const Ints &shape = k.inputs[0].shape(), &index_shape = k.inputs[1].shape();
  const int64_t batch = k.attributes.Int("batch_dims", 0), depth = index_shape.back();
  const int64_t per_batch = Extent(index_shape, batch, std::ssize(index_shape) - 1);
  Places places{{}, Extent(shape, batch + depth, std::ssize(shape))};
  const Ints indices = k.inputs[1].ToInts();
  for (int64_t tuple = 0; tuple < Extent(shape, 0, batch) * per_batch; ++tuple) {
    int64_t offset = tuple / per_batch;
    for (int64_t i = 0; i < depth; ++i) {
      offset = offset * shape[batch + i] + Wrapped(indices[tuple * depth + i], shape[batch + i]);
    }
    places.offsets.push_back(offset * places.block);
  }
  return places;
}

template <Places (*kFind)(const KernelCall&)>
std::vector<Tensor> GatherKernel(const KernelCall& k) {
  Output out(k.element, k.shape);
  const auto [offsets, block] = kFind(k);
  for (int64_t i = 0; i < std::ssize(offsets); ++i)
    out.Copy(i * block, k.inputs[0], offsets[i], block);
  return {out.tensor()};
}

template <typename T>
void Combine(Output& out, const Places& places, const Tensor& updates,
             const Arithmetic& arithmetic) {
  const auto function = arithmetic.For<T>(updates.type());
  for (int64_t i = 0; i < std::ssize(places.offsets); ++i) {
    std::vector<T> values = Load<T>(out.tensor(), places.offsets[i], places.block);
    const std::vector<T> with = Load<T>(updates, i * places.block, places.block);
    std::transform(values.begin(), values.end(), with.begin(), values.begin(), function);
    out.Store(places.offsets[i], values);
  }
}

template <Places (*kFind)(const KernelCall&)>
std::vector<Tensor> ScatterKernel(const KernelCall& k) {
  Output out(k.element, k.shape);
  out.Copy(0, k.inputs[0], 0, k.inputs[0].size());
  const Places places = kFind(k);
  std::string reduction(k.attributes.String("reduction", "none"));
  if (reduction == "none") {
    for (int64_t i = 0; i < std::ssize(places.offsets); ++i) {
      out.Copy(places.offsets[i], k.inputs[2], i * places.block, places.block);
    }
  } else {
    reduction[0] += 'A' - 'a';
    (IsFloat(k.element) ? Combine<double> : Combine<int64_t>)(out, places, k.inputs[2],
                                                              FindArithmetic(reduction));
  }
  return {out.tensor()};
}

std::optional<Dims> ScatterContents(Call& c, const Ints& shape) {
  return c.String("reduction", "none") == "none" ? Moved<0b101>(c, shape) : std::nullopt;
}

Shape GatherShape(Call& c) {
  const Expr x = c[0];
  const int64_t axis = x.Axis(c.Int("axis", 0));
  return Join(Join(Part(x.shape(), 0, axis), Indices(c).shape()),
              Part(x.shape(), axis + 1, x.rank()));
}

Shape ElementsShape(Call& c) {
  const Expr x = c[0], indices = Indices(c).OfRank(x.rank());
  const int64_t axis = x.Axis(c.Int("axis", 0));
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (i != axis) c.RequireLessEqual(indices.dim(i), x.dim(i), "the shape of the indices");
  }
  return indices.shape();
}

Shape TuplesShape(Call& c) {
  const Expr x = c[0], indices = Indices(c);
  const int64_t batch = c.Int("batch_dims", 0), depth = indices.StaticDim(-1);
  Check(batch >= 0 && batch < indices.rank() && batch + depth <= x.rank(),
        "the indices do not fit the data");
  for (int64_t i = 0; i < batch; ++i) c.RequireEqual(x.dim(i), indices.dim(i), "the batch sizes");
  return Join(Part(indices.shape(), 0, indices.rank() - 1),
              Part(x.shape(), batch + depth, x.rank()));
}

template <Shape (*kShape)(Call&)>
void GatherRule(Call& c) {
  c.Yield(c[0].element(), kShape(c));
}

template <Shape (*kShape)(Call&)>
void ScatterRule(Call& c) {
  const Shape shape = kShape(c);
  const Expr updates = c[2].OfRank(std::ssize(shape));
  Check(updates.element() == c[0].element(), "the updates are of another type than the data");
  for (int64_t i = 0; i < updates.rank(); ++i)
    c.RequireEqual(updates.dim(i), shape[i], "the updates and the indices");
  const std::string_view how = c.String("reduction", "none");
  if (how != "none" && how != "add" && how != "mul" && how != "min" && how != "max") {
    Invalid("there is no reduction \"", how, "\"");
  }
  LikeInput(c);
}

void NonZeroRule(Call& c) { c.Yield(kInt64, {c[0].rank(), c.OwnSize(0, 1)}); }

std::vector<Tensor> NonZeroKernel(const KernelCall& k) {
  const Tensor& x = k.inputs[0];
  const std::vector<double> values = x.ToDoubles();
  Ints found, coordinates;
  for (int64_t i = 0; i < x.size(); ++i) {
    if (values[i] != 0) found.push_back(i);
  }
  const Ints strides = Strides(x.shape());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    for (int64_t i : found) coordinates.push_back(i / strides[axis] % x.shape()[axis]);
  }
  return {Tensor::Of({x.rank(), std::ssize(found)}, coordinates)};
}

void TopKRule(Call& c) {
  const Dim count = c[1].ReadDim();
  const int64_t axis = c.Int("axis", -1);
  c.RequireLessEqual(0, count, "k");
  c.RequireLessEqual(count, c[0].dim(axis), "k");
  c.Yield(c[0].element(), With(c[0].shape(), axis, count));
  c.Yield(kInt64, With(c[0].shape(), axis, count), 1);
}

// Equal elements keep their order, and NaN is the largest.
std::vector<Tensor> TopKKernel(const KernelCall& k) {
  const Tensor& x = k.inputs[0];
  const int64_t axis = NormalizeAxis(k.attributes.Int("axis", -1), x.rank());
  const int64_t length = x.shape()[axis], inner = Extent(x.shape(), axis + 1, x.rank());
  const bool largest = k.attributes.Int("largest", 1) != 0;
  const std::vector<double> reals = x.ToDoubles();
  const Ints integers = x.ToInts();
  const auto integer_less = FindArithmetic("Less").For<int64_t>(x.type());
  auto less = [&](int64_t a, int64_t b) -> bool {
    if (!IsFloat(x.type())) return integer_less(integers[a], integers[b]);
    return reals[a] < reals[b] || (std::isnan(reals[b]) && !std::isnan(reals[a]));
  };

  Output values(k.element, k.shape);
  Ints indices(values.tensor().size());
  for (int64_t line = 0; line < Extent(x.shape(), 0, axis) * inner; ++line) {
    const int64_t first = line / inner * length * inner + line % inner;
    Ints order = Sequence(0, length);
    std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
      return less(first + (largest ? b : a) * inner, first + (largest ? a : b) * inner);
    });
    for (int64_t i = 0; i < k.shape[axis]; ++i) {
      const int64_t to = (line / inner * k.shape[axis] + i) * inner + line % inner;
      values.Copy(to, x, first + order[i] * inner, 1);
      indices[to] = order[i];
    }
  }
  return {values.tensor(), Tensor::Of(k.shape, indices)};
}

Exprs ExpandOneHot(Call& c) {
  const Dim depth = Cast(c[1], kInt64).ReadDim();
  const Expr indices = Unsqueeze(Cast(c[0], kInt64), c.Int("axis", -1));
  const Expr classes = Along(c.Iota(depth), c.Int("axis", -1), indices.rank());
  return Where(Equal(Where(indices < 0, indices + depth, indices), classes), Pick(c[2], 0, 1),
               Pick(c[2], 0, 0));
}

Exprs ExpandReverseSequence(Call& c) {
  const Expr x = c[0];
  const int64_t time = c.Int("time_axis", 0);
  const Expr lengths = Along(c[1], c.Int("batch_axis", 1), x.rank()), step = Positions(x, time);
  return GatherElements(x, Expand(Where(step < lengths, lengths - 1 - step, step), x.shape()),
                        time);
}

Expr Scattered(Expr cache, Expr rows, Expr places, int64_t axis) {
  return cache.builder().Op("ScatterElements", {cache, Expand(places, rows.shape()), rows},
                            {{"axis", axis}});
}

Exprs ExpandTensorScatter(Call& c) {
  const Expr cache = c[0], update = c[1];
  const int64_t axis = cache.Axis(c.Int("axis", -2));
  const Expr first = c.Has(2) ? c[2] : c.Fill(kInt64, 0, {cache.dim(0)});
  if (c.Choice("mode", {"linear", "circular"}) == "linear" && axis > 0)
    return c.Op("smelt.WriteRows", {cache, update, first}, {{"axis", axis}});
  const Expr places = Positions(update, axis) + Along(first, 0, cache.rank());
  return Scattered(cache, update, places % cache.dim(axis), axis);
}

// With "clears", the result has `length` rows, and zeros where it is not given any.
Exprs ExpandWriteRows(Call& c) {
  const Expr rows = c[1], first = Along(c[2].OfRank(1), 0, rows.rank());
  const int64_t axis = c.Positive("axis");
  Expr cache = c[0].OfRank(rows.rank());
  c.RequireEqual(c[2].dim(0), cache.dim(0), "the numbers of places and of batches");
  for (int64_t other = 0; other < rows.rank(); ++other) {
    if (other != axis) c.RequireEqual(rows.dim(other), cache.dim(other), "the cache and its rows");
  }
  if (c.Flag("clears")) {
    const Dim length = c[3].ReadDim();
    c.RequireLessEqual(cache.dim(axis), length, "the length of the cache");
    cache = PadAxis(cache, axis, 0, length - cache.dim(axis));
    cache = Where(Positions(cache, axis) < first, cache, 0);
  }
  // A place before the first is out of range too, and must not count from the end.
  return Scattered(cache, rows, Positions(rows, axis) + Where(first < 0, cache.dim(axis), first),
                   axis);
}

}  // namespace

Family IndexingFamily() {
  return {
      {"smelt.WriteRows<axis clears>(cache rows first length)", kOpaque, ExpandWriteRows},
      {.signature = "Gather<axis>(x indices)",
       .op_class = kMovement,
       .infer = GatherRule<GatherShape>,
       .kernel = GatherKernel<GatherPlaces>,
       .contents = Moved,
       .may_fail = true},
      {.signature = "GatherElements<axis>(x indices)",
       .op_class = kMovement,
       .infer = GatherRule<ElementsShape>,
       .kernel = GatherKernel<ElementPlaces>,
       .contents = Moved,
       .may_fail = true},
      {.signature = "GatherND<batch_dims>(x indices)",
       .op_class = kMovement,
       .infer = GatherRule<TuplesShape>,
       .kernel = GatherKernel<TuplePlaces>,
       .contents = Moved,
       .may_fail = true},
      {.signature = "ScatterElements<axis reduction>(x indices updates)",
       .op_class = kOpaque,
       .infer = ScatterRule<ElementsShape>,
       .kernel = ScatterKernel<ElementPlaces>,
       .contents = ScatterContents,
       .may_fail = true},
      {.signature = "ScatterND<reduction>(x indices updates)",
       .op_class = kOpaque,
       .infer = ScatterRule<TuplesShape>,
       .kernel = ScatterKernel<TuplePlaces>,
       .contents = ScatterContents,
       .may_fail = true},
      {.signature = "NonZero", .op_class = kOpaque, .infer = NonZeroRule, .kernel = NonZeroKernel},
      {.signature = "TopK<axis largest sorted>(x k)",
       .op_class = kOpaque,
       .expand =
           [](Call& c) {
             return c.Emit("TopK", {c[0], c.Vector({c[1].ReadDim()})}, c.attributes(), 2);
           },
       .infer = TopKRule,
       .kernel = TopKKernel,
       .in_form = [](Call& c) { return c[1].KnownDims() && c.Wants(0) && c.Wants(1); }},

      {"OneHot<axis>(indices depth values)", kBroadcast, ExpandOneHot},
      {"ReverseSequence<batch_axis time_axis>(x lengths)", kMovement, ExpandReverseSequence},
      {"TensorScatter<axis mode>(cache update starts)", kOpaque, ExpandTensorScatter},
  };
}

}  // namespace smelt::server::ops
