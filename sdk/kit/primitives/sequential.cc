// Operators that must visit their elements in order. Their operands are row-major.

#include "sdk/kit/primitives/families.h"
#include "smelt/kit/nests.h"

namespace smelt::kit {
namespace {

using ir::Expr;

Launch OneTask(Vectors vectors, const std::function<void(Kernel&)>& body) {
  Kernel kernel(vectors);
  kernel.ForEachTask({}, [&](const Indices&) { body(kernel); });
  return kernel.Finish().value();
}

// The position in the data that a position of the updates goes to, if its indices are in range.
Point ScatterTarget(Elements& elements, Node node, bool has_tuples, const Indices& update) {
  Kernel& kernel = elements.kernel();
  const Value data = node.input(0);
  const Value indices = node.input(1);
  Point target;
  const auto add = [&](Expr index) {
    const Dim extent = data.dim(std::ssize(target.index));
    target.index.push_back(CheckedIndex(kernel, index, extent, target.guard));
  };
  if (!has_tuples) {
    for (int64_t axis = 0; axis < data.rank(); ++axis) {
      if (axis == AxisOf(node)) {
        add(elements.At(indices, {update}));
      } else if (Surely(LessEqual(indices.dim(axis), data.dim(axis)))) {
        target.index.push_back(update[axis]);
      } else {
        add(kernel.indices().Emit(update[axis]));
      }
    }
    return target;
  }
  const size_t tuple_axes = indices.rank() - 1;
  for (int64_t member = 0; member < indices.dim(-1).constant().value(); ++member) {
    add(elements.At(indices, {Joined(Slice(update, 0, tuple_axes), {Index(member)})}));
  }
  target.index = Joined(target.index, Slice(update, tuple_axes, update.size()));
  return target;
}

Expr Updated(std::string_view reduction, Expr old, Expr update) {
  const bool is_bool = old.scalar() == ir::Scalar::kBool;
  if (reduction == "add") return is_bool ? old | update : old + update;
  if (reduction == "mul") return old * update;
  if (reduction == "min") return Smaller(old, update);
  return reduction == "max" ? Larger(old, update) : update;
}

Step CumSumStep(const Region& region, Vectors vectors) {
  const Node node = region.node();
  const Shape shape = node.output().shape();
  const int64_t axis = node.input(1).int_scalar().value();
  const Shape outer = Slice(shape, 0, axis);
  const Shape inner = Slice(shape, axis + 1, shape.size());
  Kernel kernel(vectors);
  Elements elements(kernel, region);
  const auto scan = [&](const Indices& line) {
    const ir::Variable total(kernel.code().Int(0, {ComputedScalar(node.output()), kernel.lanes()}));
    kernel.Loop(shape[axis], [&](const Index& along) {
      Indices position = line;
      position.insert(position.begin() + axis, along);
      total.Set(total.Get() + elements.At(node.input(0), {position}));
      elements.StoreResults(position, RowMajor(std::ssize(shape)), {total.Get()});
    });
  };
  const int lanes = kernel.LanesOf(ComputedScalar(node.output()));
  if (inner.empty() || vectors.spans_threads() || Typical(inner.back()) < lanes / 2) {
    kernel.ForEachTask(Joined(outer, inner), scan);
  } else {
    // Neighbouring lines go in the lanes of a vector.
    const int wide = Kernel::WideLanes(inner.back(), lanes);
    Shape grid = Joined(outer, inner);
    grid.back() = CeilDiv(grid.back(), wide);
    kernel.ForEachTask(grid, [&](Indices line) {
      const Kernel::Span span{kernel.indices().Emit(line.back() * wide), wide};
      kernel.VectorLoop(
          inner.back(), wide,
          [&](const Index& columns) {
            line.back() = columns;
            scan(line);
          },
          span);
    });
  }
  Step step{.kind = "scan", .flops = Product(shape)};
  step.launches.push_back(kernel.Finish().value());
  return step;
}

template <bool kHasTuples>
Step ScatterStep(const Region& region, Vectors vectors) {
  const Node node = region.node();
  const Shape shape = node.output().shape();
  Step step{.kind = "scatter", .flops = 0};
  step.launches.push_back(CopyLaunch(region, node.input(0), vectors));
  step.launches.push_back(OneTask(vectors, [&](Kernel& kernel) {
    Elements elements(kernel, region);
    const Memory result = kernel.Output(node.output());
    const Shape visited = node.input(kHasTuples ? 2 : 1).shape();
    const auto update = [&](const Indices& position) {
      const Point target = ScatterTarget(elements, node, kHasTuples, position);
      kernel.code().If(target.guard, [&] {
        const Index offset = kernel.indices().Flatten(target.index, kernel.Sizes(shape));
        const Expr old = kernel.Load(result, offset);
        kernel.Store(result, offset,
                     Updated(node.attribute("reduction").String(), old,
                             elements.At(node.input(2), {position})));
      });
    };
    const bool has_rows = kHasTuples && std::ssize(visited) >= node.input(1).rank();
    if (!has_rows || vectors.spans_threads()) return kernel.Loops(visited, update);
    kernel.Loops(Slice(visited, 0, visited.size() - 1), [&](const Indices& row) {
      kernel.VectorLoop(visited.back(), kernel.LanesOf(ComputedScalar(node.output())),
                        [&](const Index& columns) { update(Joined(row, {columns})); });
    });
  }));
  return step;
}

// Counts the elements that are not zero, and then lists their positions.
Step NonZeroStep(const Region& region, Vectors vectors) {
  const Node node = region.node();
  const Value x = node.input(0);
  const Dim count = node.output().dim(1);
  const auto walk = [&](Kernel& kernel, const std::function<void(Expr, const Indices&)>& found) {
    Elements elements(kernel, region);
    const ir::Variable seen(kernel.code().Int(0));
    kernel.Loops(x.shape(), [&](const Indices& position) {
      kernel.code().If(Cast(elements.At(x, {position}), ir::Scalar::kBool), [&] {
        found(seen.Get(), position);
        seen.Set(seen.Get() + 1);
      });
    });
    return seen.Get();
  };
  Step step{.kind = "nonzero", .flops = 0, .counted = count};
  step.launches.push_back(OneTask(vectors, [&](Kernel& kernel) {
    const Expr total = walk(kernel, [](Expr, const Indices&) {});
    kernel.code().Store(total, kernel.Count());
  }));
  step.launches.push_back(OneTask(vectors, [&](Kernel& kernel) {
    const Memory result = kernel.Output(node.output());
    walk(kernel, [&](Expr number, const Indices& position) {
      if (position.empty()) kernel.Store(result, 0, kernel.code().Int(0));
      for (int64_t axis = 0; axis < std::ssize(position); ++axis) {
        kernel.Store(result.At(number), kernel.Size(count) * axis,
                     kernel.indices().Emit(position[axis]));
      }
    });
  }));
  return step;
}

constexpr Primitive kRows[] = {
    {.op = "CumSum", .of = Class::kOwnNest, .own_nest = CumSumStep},
    {.op = "NonZero", .of = Class::kOwnNest, .own_nest = NonZeroStep},
    {.op = "ScatterElements",
     .of = Class::kOwnNest,
     .fault = Fault::kIndexOutOfRange,
     .own_nest = ScatterStep<false>,
     .starts_with_a_copy = true},
    {.op = "ScatterND",
     .of = Class::kOwnNest,
     .fault = Fault::kIndexOutOfRange,
     .own_nest = ScatterStep<true>,
     .check = HasFixedTuples,
     .starts_with_a_copy = true},
};

}  // namespace

std::span<const Primitive> SequentialRows() { return kRows; }

}  // namespace smelt::kit
