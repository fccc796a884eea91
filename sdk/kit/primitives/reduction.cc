// Operators whose elements each take a loop over an operand.

#include <algorithm>
#include <limits>

#include "sdk/kit/primitives/families.h"
#include "smelt/kit/math/transcendental.h"

namespace smelt::kit {
namespace {

using ir::Expr;
using ir::Scalar;

// From this length, four vectors a step gain more than their longer tail costs.
constexpr int64_t kLongRow = 512;
// Below this length, a warp's shuffles cost more than its lanes gain.
constexpr int64_t kShortRow = 6;
constexpr int64_t kTermsInBlock = 256;

struct Reducer {
  Expr identity;
  Expr (*combine)(Expr, Expr);
};

Expr Sum(Expr a, Expr b) { return a + b; }
Expr Times(Expr a, Expr b) { return a * b; }

Expr Limit(ir::Builder& code, Scalar scalar, bool highest) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (IsFloat(scalar)) return code.Float(highest ? kInfinity : -kInfinity, scalar);
  if (!IsSigned(scalar)) return code.Int(highest ? -1 : 0, scalar);
  const int64_t largest = std::numeric_limits<int64_t>::max() >> (64 - 8 * BytesOf(scalar));
  return code.Int(highest ? largest : -largest - 1, scalar);
}

Reducer Total(ir::Builder& code, Scalar scalar) { return {code.Constant(0, scalar), Sum}; }
Reducer Multiple(ir::Builder& code, Scalar scalar) { return {code.Constant(1, scalar), Times}; }
Reducer Least(ir::Builder& code, Scalar scalar) { return {Limit(code, scalar, true), Smaller}; }
Reducer Most(ir::Builder& code, Scalar scalar) { return {Limit(code, scalar, false), Larger}; }

using Element = std::function<Expr(const Indices&)>;

// A result in each lane, from one position of `shape` after another.
Expr FoldInTurn(Kernel& kernel, const Shape& shape, int lanes, const Reducer& reducer,
                const Element& element) {
  const ir::Variable total(Splat(reducer.identity, lanes));
  kernel.Unrolled(shape, [&](const Indices& position) {
    total.Set(reducer.combine(element(position), total.Get()));
  });
  return total.Get();
}

// One result from whole vectors along the last axis of `shape`.
Expr FoldVectors(Kernel& kernel, const Shape& shape, int lanes, const Reducer& reducer,
                 const Element& element) {
  const ir::Variable total(Splat(reducer.identity, lanes));
  kernel.Loops(Slice(shape, 0, shape.size() - 1), [&](const Indices& outer) {
    kernel.VectorLoop(shape.back(), lanes, [&](const Index& inner) {
      Expr x = element(Joined(outer, {inner}));
      if (kernel.tail_mask().present()) x = Select(kernel.tail_mask(), x, reducer.identity);
      total.Set(reducer.combine(Splat(x, lanes), total.Get()));
    });
  });
  return ReduceLanes(total.Get(), kernel.vectors(), reducer.combine);
}

// NaN is noted on the side, since a step that passes it on takes thrice as long as a plain one.
Expr FoldExtreme(Kernel& kernel, const Shape& shape, int lanes, bool joins_lanes,
                 const Reducer& reducer, const Element& element) {
  Reducer plain{reducer.identity, ir::Min};
  if (reducer.combine == Larger) plain.combine = ir::Max;
  const ir::Variable nans(Splat(reducer.identity, lanes));
  const auto noted = [&](const Indices& position) {
    const Expr x = Splat(element(position), lanes);
    nans.Set(Select(Both(IsNan(x), joins_lanes ? kernel.tail_mask() : Expr()), x, nans.Get()));
    return x;
  };
  const Expr extreme = (joins_lanes ? FoldVectors : FoldInTurn)(kernel, shape, lanes, plain, noted);
  const Expr is_nan = IsNan(nans.Get());
  return Select(joins_lanes ? Any(is_nan) : is_nan,
                Like(extreme, std::numeric_limits<double>::quiet_NaN()), extreme);
}

// A float that is added to thousands of times loses the small terms' digits. So each axis has a sum
// of its own, and so has each block of a long one. `lanes` is for the last axis, or 1.
Expr LongSum(Kernel& kernel, const Shape& shape, int lanes, Expr zero, const Element& element,
             const Indices& outer = {}) {
  if (outer.size() == shape.size()) return element(outer);
  ir::Builder& code = kernel.code();
  const Dim extent = shape[outer.size()];
  const int step = outer.size() + 1 == shape.size() ? lanes : 1;
  const int64_t block = kTermsInBlock * step;
  const int64_t typical = TypicalCount(extent);
  const ir::Variable total(zero);
  code.For(code.Int(0), kernel.Emit(extent), block, ir::CeilDiv(typical, block), [&](Expr first) {
    const ir::Variable sum(zero);
    const auto add = [&](const Index& index) {
      Expr term = LongSum(kernel, shape, lanes, zero, element, Joined(outer, {index}));
      if (step > 1 && kernel.tail_mask().present()) term = Select(kernel.tail_mask(), term, zero);
      sum.Set(sum.Get() + term);
    };
    if (step > 1) {
      kernel.VectorLoop(extent, step, add, Kernel::Span{first, block});
    } else {
      code.For(first, Min(first + block, kernel.Emit(extent)), 1, std::min(typical, block),
               [&](Expr counter) { add(kernel.indices().Below(counter, kernel.Size(extent))); });
    }
    total.Set(total.Get() + sum.Get());
  });
  return total.Get();
}

// How many of a single result's elements to fold at once, along the last axis of its window.
int LanesAlong(Kernel& kernel, const Shape& window, Scalar scalar) {
  if (window.empty()) return 1;
  const int lanes = kernel.LanesFor(scalar, window.back());
  const bool is_short =
      Typical(window.back()) < (kernel.vectors().spans_threads() ? kShortRow : lanes);
  return is_short ? 1 : Kernel::WideLanes(window.back(), lanes);
}

bool FollowsDenseOperand(const Region& region, Value x) {
  if (region.IsStored(x)) return region.IsDense(x, RowMajor(x.rank()));
  const auto adds_no_stream = [&](Value input) {
    return input == x.producer().input(0) || input.element_count() == 1;
  };
  return ClassOf(x.producer()) == Class::kElementwise && SameShape(x.producer().input(0), x) &&
         std::ranges::all_of(x.producer().inputs(), adds_no_stream) &&
         FollowsDenseOperand(region, x.producer().input(0));
}

// With a vector of results, each lane folds its own elements; a single result uses the lanes to
// fold several of its elements at once.
template <Reducer (*kReducer)(ir::Builder&, Scalar)>
Expr Reduce(Elements& elements, Node node, const Point& point) {
  return elements.Shared(node, point, [&]() -> std::vector<Expr> {
    Kernel& kernel = elements.kernel();
    const Value x = node.input(0);
    std::vector<int64_t> axes = node.input(1).ints().value();
    std::erase_if(axes, [&](int64_t axis) { return x.dim(axis) == 1; });
    const Shape sizes = Permuted(x.shape(), axes);
    const Reducer reducer = kReducer(kernel.code(), ComputedScalar(node.output()));
    const bool is_uniform = elements.IsUniform(point);
    // The short rows of a small image fill the vectors only together, and a symbol may be small.
    const bool is_one_run =
        is_uniform && axes.size() > 1 && !kernel.vectors().spans_threads() &&
        sizes.back().constant().value_or(0) < 2 * kernel.LanesOf(Scalar::kF32) &&
        axes.front() + std::ssize(axes) == x.rank() && FollowsDenseOperand(elements.region(), x);
    const Shape window = is_one_run ? Shape{Product(sizes)} : sizes;
    const auto element = [&](Indices position) {
      if (is_one_run) position = kernel.indices().Unflatten(position[0], kernel.Sizes(sizes));
      Point source = point;
      for (size_t i = 0; i < axes.size(); ++i) source.index[axes[i]] = position[i];
      return elements.At(x, source);
    };

    const int lanes = elements.LanesToFold(
        node, is_uniform ? LanesAlong(kernel, window, reducer.identity.scalar()) : 1);
    const Expr initial = Splat(reducer.identity, is_uniform ? lanes : kernel.lanes());
    if (reducer.combine == Sum && IsFloat(initial.scalar()) &&
        !Surely(LessEqual(Product(window), kTermsInBlock * lanes))) {
      const Expr sum = LongSum(kernel, window, lanes, initial, element);
      return {is_uniform ? ReduceLanes(sum, kernel.vectors(), Sum) : sum};
    }
    if (IsFloat(initial.scalar()) && (reducer.combine == Larger || reducer.combine == Smaller))
      return {FoldExtreme(kernel, window, initial.lanes(), lanes > 1, reducer, element)};
    return {
        (lanes > 1 ? FoldVectors : FoldInTurn)(kernel, window, initial.lanes(), reducer, element)};
  })[0];
}

// ArgMax and ArgMin, in one pass that keeps the best element so far and its place. NaN is best.
template <bool kSeeksLeast>
Expr PlaceOfExtreme(Elements& elements, Node node, const Point& point) {
  return elements.Shared(node, point, [&]() -> std::vector<Expr> {
    Kernel& kernel = elements.kernel();
    const Value x = node.input(0);
    const int64_t axis = AxisOf(node);
    const bool takes_last = node.attribute("select_last_index").Int(0) != 0;
    const bool is_uniform = elements.IsUniform(point);
    const int along = is_uniform ? LanesAlong(kernel, {x.dim(axis)}, ComputedScalar(x)) : 1;
    const int lanes = is_uniform ? along : kernel.lanes();
    const ir::Variable best(Splat(Limit(kernel.code(), ComputedScalar(x), kSeeksLeast), lanes));
    const ir::Variable place(kernel.code().Int(0, {Scalar::kI64, lanes}));
    const auto beats = [&](Expr a, Expr b) {
      const Expr is_beyond = kSeeksLeast ? a < b : a > b;
      return IsFloat(a.scalar()) ? is_beyond | (IsNan(a) & !IsNan(b)) : is_beyond;
    };
    const auto visit = [&](const Index& index) {
      Point source = point;
      source.index[axis] = index;
      const Expr element = elements.AsStored(x, elements.At(x, source));
      Expr wins = takes_last ? !beats(best.Get(), element) : beats(element, best.Get());
      if (along > 1) wins = Both(wins, kernel.tail_mask());
      best.Set(Select(wins, element, best.Get()));
      place.Set(Select(wins, kernel.indices().Emit(index), place.Get()));
    };
    if (along == 1) {
      kernel.Loop(x.dim(axis), visit);
      return {place.Get()};
    }
    kernel.VectorLoop(x.dim(axis), along, visit);
    const Expr overall = ReduceLanes(best.Get(), kernel.vectors(), kSeeksLeast ? Smaller : Larger);
    const Expr none = Like(place.Get(), takes_last ? 0 : std::numeric_limits<int64_t>::max());
    return {ReduceLanes(Select(beats(overall, best.Get()), none, place.Get()), kernel.vectors(),
                        takes_last ? Larger : Smaller)};
  })[0];
}

// Over the last axis. The row's exponentials are computed once, into scratch memory.
Expr Softmax(Elements& elements, Node node, const Point& point) {
  Kernel& kernel = elements.kernel();
  const Value x = node.input(0);
  const Scalar scalar = ComputedScalar(x);
  const Point row{Slice(point.index, 0, point.index.size() - 1), point.guard};
  if (!elements.IsUniform(row)) {
    kernel.Abandon();
    return kernel.code().Constant(0, scalar);
  }
  const std::vector<Expr> shared = elements.Shared(node, row, [&]() -> std::vector<Expr> {
    const Memory cache = kernel.Scratch(scalar, x.dim(-1));
    const bool is_long = Typical(x.dim(-1)) >= kLongRow && !kernel.vectors().spans_threads();
    const int lanes = kernel.LanesFor(scalar, x.dim(-1)) * (is_long ? 4 : 1);
    kernel.code().Synchronize();
    // A NaN need not win here: it makes the sum NaN.
    const Reducer largest{Limit(kernel.code(), scalar, false), ir::Max};
    const Expr peak = FoldVectors(kernel, {x.dim(-1)}, lanes, largest, [&](const Indices& column) {
      const Expr element = elements.At(x, {Joined(row.index, column), row.guard});
      kernel.Store(cache, column[0], element);
      return element;
    });
    const Reducer sum{Like(peak, 0), Sum};
    const Expr total = FoldVectors(kernel, {x.dim(-1)}, lanes, sum, [&](const Indices& column) {
      const Expr weight = ExpOfNonPositive(kernel.Load(cache, column[0]) - peak);
      kernel.Store(cache, column[0], weight);
      return weight;
    });
    kernel.code().Synchronize();
    return {cache.address, 1.0 / total};
  });
  return kernel.Load({.address = shared[0], .scalar = scalar, .has_slack = true},
                     point.index.back(), point.guard) *
         shared[1];
}

bool KeepsItsAxis(Node node) { return node.attribute("keepdims").Int(1) != 0; }
bool IsOverRows(Node node) {
  return OfFloats(node) && AxisOf(node, -1) == node.input(0).rank() - 1;
}

using enum Class;

constexpr Primitive kRows[] = {
    {.op = "ReduceSum", .of = kReduction, .element = Reduce<Total>},
    {.op = "ReduceProd", .of = kReduction, .element = Reduce<Multiple>},
    {.op = "ReduceMin", .of = kReduction, .element = Reduce<Least>},
    {.op = "ReduceMax", .of = kReduction, .element = Reduce<Most>},
    {.op = "ArgMin", .of = kReduction, .element = PlaceOfExtreme<true>, .keeps = KeepsItsAxis},
    {.op = "ArgMax", .of = kReduction, .element = PlaceOfExtreme<false>, .keeps = KeepsItsAxis},
    {.op = "Softmax", .of = kRowwise, .element = Softmax, .keeps = IsOverRows},
};

}  // namespace

std::span<const Primitive> ReductionRows() { return kRows; }

}  // namespace smelt::kit
