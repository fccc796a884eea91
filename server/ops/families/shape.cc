// Operators that read shapes, make tensors from them, or give the same elements another shape.
#include <algorithm>

#include "server/ops/families/families.h"
#include "server/ops/language/arrays.h"

namespace smelt::server::ops {
namespace {

void DimsRule(Call& c) {
  const Ints shape = c.attributes().Ints("shape");
  Dims elements;
  for (int64_t id : c.attributes().Ints("ids")) {
    const std::optional<Dim> element = c.dims().FromId(id);
    Check(element.has_value(), "it names a dimension that does not exist");
    elements.push_back(Simplify(*element));
  }
  Check(ElementCount(shape) == std::ssize(elements) && c.Wants(0),
        "its elements do not fill its shape");
  c.Yield(c.Element("to", kInt64), ToShape(shape));
  c.node().output()->set_contents(std::move(elements));
}

void ReadDimsRule(Call& c) {
  const std::optional<int64_t> count = c[0].size().constant();
  Check(count && *count <= kMaxContents && c[0].element() == kInt64 && c.Wants(0),
        "it takes a small int64 tensor of static shape");
  std::optional<Dims> elements = c.node().output()->contents();
  if (const std::optional<Ints> known = c[0].KnownInts()) elements = ToShape(*known);
  if (!elements) {
    elements.emplace(*count);
    for (Dim& element : *elements)
      element = c.dims().NewSymbol(c.Flag("sizes") ? kSizeRange : Range{});
  }
  LikeInput(c);
  c.node().output()->set_contents(std::move(elements));
}

void IotaRule(Call& c) {
  const Dims count = c[0].KnownDims().value_or(Dims{});
  Check(count.size() == 1, "its operand is not one dimension");
  c.RequireLessEqual(0, count[0], "the length");
  c.Yield(kInt64, count);
}

std::vector<Tensor> IotaKernel(const KernelCall& k) {
  Output out(kInt64, k.shape);
  out.Store(0, Sequence(0, k.shape[0]));
  return {out.tensor()};
}

Exprs ExpandShape(Call& c) {
  const int64_t rank = c[0].rank();
  auto bound = [rank](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound(c.Int("start", 0));
  return c.Vector(Part(c[0].shape(), start, std::max(start, bound(c.Int("end", rank)))));
}

// The whole number behind a float that was cast from a dimension, or is a constant.
std::optional<Dim> WholeNumber(Expr x) {
  if (x.size() != 1) return std::nullopt;
  if (const Tensor* constant = x.value()->constant(); constant && IsPlain(x.element())) {
    const int64_t whole = constant->IntAt(0);
    const bool is_exact = static_cast<double>(whole) == constant->DoubleAt(0);
    return is_exact && std::abs(constant->DoubleAt(0)) < 0x1p24 ? std::optional<Dim>(whole)
                                                                : std::nullopt;
  }
  const Node* cast = x.value()->producer();
  if (cast == nullptr || !cast->Is("Cast") || BitWidth(x.element()) < 32) return std::nullopt;
  const std::optional<Dims>& contents = cast->input(0)->contents();
  return contents ? std::optional(contents->front()) : std::nullopt;
}

Dim RangeLength(Call& c, Dim start, Dim limit, Dim delta) {
  const Dim sign = 1 - 2 * IsNegative(delta);
  c.RequireLessEqual(1, delta * sign, "the size of the step");
  return Max(CeilDiv((limit - start) * sign, Max(delta * sign, 1)), 0);
}

Exprs ExpandRange(Call& c) {
  const Expr start = Reshape(c[0], {}), delta = Reshape(c[2], {});
  Dim length;
  if (!IsFloat(start.element())) {
    length = RangeLength(c, start.ReadDim(), c[1].ReadDim(), delta.ReadDim());
  } else if (auto a = WholeNumber(start), b = WholeNumber(c[1]), d = WholeNumber(delta);
             a && b && d) {
    length = RangeLength(c, *a, *b, *d);
  } else {
    const Expr steps = (Cast(c[1], kFloat64) - Cast(start, kFloat64)) / Cast(delta, kFloat64);
    length = Max(Cast(Apply("Ceil", steps), kInt64).ReadDim(), 0);
  }
  Expr values = c.Iota(c.Name({length})[0], start.element());
  if (WholeNumber(delta) != Dim(1)) values = values * delta;
  return WholeNumber(start) == Dim(0) ? values : values + start;
}

Exprs ExpandConstantOfShape(Call& c) {
  const Tensor* value = c.attributes().Get<Tensor>("value");
  Check(value == nullptr || value->size() == 1, "the value is not one number");
  return Expand(c.Constant(value ? value->Reshaped({}) : Tensor::Scalar(0.0F)), c[0].ReadDims());
}

Exprs ExpandEyeLike(Call& c) {
  const Expr x = c[0].OfRank(2);
  const int64_t diagonal = c.Int("k", 0);
  // Twice as many fit in a vector.
  const bool is_small = diagonal > -INT32_MAX && diagonal < INT32_MAX &&
                        Proven(LessEqual(x.dim(0) + x.dim(1) + std::abs(diagonal), INT32_MAX));
  const ElementType index = is_small ? kInt32 : kInt64;
  return Cast(Equal(Cast(Positions(x, 0) + diagonal, index), Cast(Positions(x, 1), index)),
              c.Element("dtype", x.element()));
}

bool HasKnownTarget(Call& c) { return c[1].KnownDims().has_value(); }

// Whether a 0 at this place of a Reshape's target stands for the input's size.
bool ZeroCopies(Call& c, int64_t axis) { return !c.Flag("allowzero") && axis < c[0].rank(); }

bool IsFactorOf(Dim product, Dim size) {
  return product == size ||
         (!size.is_constant() && Simplify(FloorDiv(product, size) * size) == Simplify(product));
}

// The size that an element of the target stands for, unless it is -1.
Dim SizeMeant(Call& c, int64_t axis, Dim size) {
  if (!ZeroCopies(c, axis) || Proven(LessEqual(1, size))) return size;
  const Dim own = c[0].dim(axis);
  if (Proven(Equal(size, 0))) return own;
  if (Proven(Equal(size, own)) || IsFactorOf(own, size)) return size;
  if (!c.dims().may_assume()) return c.OwnSize(0, axis);
  // A size that follows from the tensor's own is 0 only by accident, and kernels are simpler so.
  const Dims own_symbols = c[0].size().Symbols();
  if (MayAssumeOf(c, own) && MayAssumeOf(c, size) &&
      std::ranges::all_of(size.Symbols(), [&](Dim symbol) {
        return std::ranges::count(own_symbols, symbol) > 0;
      })) {
    c.RequireLessEqual(Min(own, 1), Min(size, 1), "a size that a 0 would copy");
    return size;
  }
  return size + (1 - Min(size, 1)) * own;
}

// No runtime resolves a -1 beside a size of 0.
void RequireFactors(Call& c, Dim product) {
  if (product.kind() != Dim::Kind::kMul)
    return c.RequireLessEqual(1, Max(product, -product), "a size beside -1");
  RequireFactors(c, product.lhs());
  RequireFactors(c, product.rhs());
}

void ReshapeRule(Call& c) {
  const Shape& from = c[0].shape();
  Shape shape = *c[1].KnownDims();
  const auto open = std::ranges::find(shape, Dim(-1));
  for (auto size = shape.begin(); size != shape.end(); ++size) {
    const int64_t axis = size - shape.begin();
    if (size == open) {
      *size = 1;
    } else if (!c.dims().may_assume() && LessEqual(0, *size) == Truth::kUnknown) {
      *size = c.OwnSize(0, axis);  // it may be -1
    } else {
      c.RequireLessEqual(0, *size, "a size");
      *size = SizeMeant(c, axis, *size);
    }
  }
  if (open != shape.end()) {
    if (Product(shape) == 0) Unsupported("-1 beside a size of 0");
    if (!c.dims().may_assume())
      std::ranges::for_each(shape, [&](Dim size) { RequireFactors(c, size); });
    *open = FloorDiv(Product(from), Product(shape));
  }
  if (!c.dims().RequireEqual(Product(from), Product(shape))) {
    Invalid("cannot reshape ", ToString(from), " to ", ToString(*c[1].KnownDims()));
  }
  c.Yield(c[0].element(), std::move(shape));
}

// The target comes from data, so any of its elements may turn out to be 0 or -1.
Exprs ExpandReshape(Call& c) {
  const Expr x = c[0];
  const Dims target = c[1].ReadDims();
  Dims given = target;
  for (int64_t i = 0; i < std::ssize(given); ++i) {
    c.RequireLessEqual(-1, target[i], "a size");
    if (!DependsOnData(target[i]) && Proven(LessEqual(0, target[i]))) {
      given[i] = SizeMeant(c, i, target[i]);
      continue;
    }
    given[i] = Max(target[i], 0) + IsNegative(target[i]);
    if (ZeroCopies(c, i)) given[i] = given[i] + IsEqual(target[i], 0) * x.dim(i);
  }
  given = c.Name(given);
  const Dim rest = FloorDiv(x.size(), Max(Product(given), 1));
  for (size_t i = 0; i < given.size(); ++i)
    given[i] = Select(IsNegative(target[i]), rest, given[i]);
  return Reshape(x, c.Name(given));
}

void ExpandRule(Call& c) {
  const Dims target = *c[1].KnownDims();
  for (Dim size : target) c.RequireLessEqual(0, size, "a size");
  c.Yield(c[0].element(), c.Broadcast(c[0].shape(), target));
}

std::vector<Tensor> ExpandKernel(const KernelCall& k) {
  return {
      Strided(k.inputs[0], k.shape, BroadcastStrides(k.inputs[0].shape(), std::ssize(k.shape)))};
}

Exprs ExpandFlatten(Call& c) {
  const Expr x = c[0];
  const int64_t axis = c.Int("axis", 1) == x.rank() ? x.rank() : x.Axis(c.Int("axis", 1));
  return Reshape(x, {Product(Part(x.shape(), 0, axis)), Product(Part(x.shape(), axis, x.rank()))});
}

Exprs ExpandSqueeze(Call& c) {
  const Expr x = c[0];
  Dims axes = c.Has(1) ? ReadAxes(c[1], x.rank()) : Dims{};
  if (axes.empty()) {
    for (int64_t i = 0; i < x.rank(); ++i) {
      if (Equal(x.dim(i), 1) == Truth::kUnknown)
        Unsupported("no axes are given, and axis ", i, " might be 1");
      if (Proven(Equal(x.dim(i), 1))) axes.push_back(i);
    }
  }
  const Dims mask = c.Name(AxisMask(axes, x.rank()));
  for (int64_t i = 0; i < x.rank(); ++i)
    c.RequireEqual(Select(mask[i], x.dim(i), 1), 1, "a squeezed size and 1");
  return Reshape(x, c.Name(DropMasked(x.shape(), mask, std::ssize(axes))));
}

Exprs ExpandUnsqueeze(Call& c) {
  const Expr x = c[0];
  const std::optional<int64_t> count = c[1].size().constant();
  if (!count) Unsupported("the number of axes is not fixed");
  const int64_t rank = x.rank() + *count;
  const Dims mask = c.Name(AxisMask(ReadAxes(c[1], rank), rank));
  Shape shape = mask;
  Dim next = 0;
  for (int64_t i = 0; i < rank; ++i) {
    for (int64_t k = 0; k < x.rank(); ++k)
      shape[i] = shape[i] + (1 - mask[i]) * IsEqual(next, k) * x.dim(k);
    next = next + 1 - mask[i];
  }
  c.RequireEqual(next, x.rank(), "the kept axes and the rank");
  return Reshape(x, c.Name(shape));
}

}  // namespace

Family ShapeFamily() {
  return {
      {.signature = "smelt.Dims<ids shape to>(binders...)",
       .op_class = kBroadcast,
       .infer = DimsRule,
       .interpreted = true},
      {.signature = "smelt.ReadDims<sizes>",
       .op_class = kOpaque,
       .infer = ReadDimsRule,
       .interpreted = true},
      {.signature = "smelt.Iota", .op_class = kBroadcast, .infer = IotaRule, .kernel = IotaKernel},
      {.signature = "Reshape<allowzero>(x shape)",
       .op_class = kMovement,
       .expand = ExpandReshape,
       .infer = ReshapeRule,
       .kernel = [](const KernelCall& k) { return std::vector{k.inputs[0].Reshaped(k.shape)}; },
       .in_form = HasKnownTarget,
       .contents = [](Call& c, const Ints&) { return c[0].value()->contents(); }},
      {.signature = "Expand(x shape)",
       .op_class = kBroadcast,
       .expand = [](Call& c) -> Exprs { return Expand(c[0], c[1].ReadDims()); },
       .infer = ExpandRule,
       .kernel = ExpandKernel,
       .in_form = HasKnownTarget,
       .contents = Moved},

      {"ConstantOfShape<value>", kBroadcast, ExpandConstantOfShape},
      {"EyeLike<dtype k>", kBroadcast, ExpandEyeLike},
      {"Flatten<axis>", kMovement, ExpandFlatten},
      Widened("Range<stash_type>(start limit step)", kBroadcast, ExpandRange),
      {"Shape<start end>", kOpaque, ExpandShape},
      {"Size", kOpaque, [](Call& c) -> Exprs { return c.Scalar(kInt64, c[0].size()); }},
      {"Squeeze(x axes)", kMovement, ExpandSqueeze},
      {"Unsqueeze(x axes)", kMovement, ExpandUnsqueeze},
  };
}

}  // namespace smelt::server::ops
