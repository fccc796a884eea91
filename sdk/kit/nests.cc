// A loop nest over a region's result that asks for each element and stores it:
//
//   for each task: a position on the outer axes, and a chunk of the vector axis
//     for the inner axes, in vectors along one of them
//       result[position] = element(position)
//
// Which axis carries the vectors, and how the result is laid out, depends on how the operands lie
// behind their movement operators. So a few nests are written, and the cheapest is kept.

#include "smelt/kit/nests.h"

#include <algorithm>
#include <set>
#include <vector>

#include "smelt/kit/kernel/elements.h"

namespace smelt::kit {
namespace {

// In elements of work: enough to hide the cost of finding a task's position, and few enough to
// leave every thread some tasks.
constexpr int64_t kSmallestTask = 256;
constexpr int64_t kLargestTask = 4096;

// One loop runs over several axes that are adjacent in memory.
using Axes = std::vector<int>;

struct Nest {
  Layout layout;            // Of the result.
  std::vector<Axes> loops;  // Outermost first.
  size_t vector_loop = 0;   // The loops after it are never split among tasks.
  int lanes = 1;
  bool spans_rows = false;  // The vector loop is over what a reduction's result is shared by.
  // The result's innermost axis, if the vectors run along another one and are transposed in square
  // blocks before they are stored. Its loop then counts blocks, of which the last may overlap
  // the one before.
  std::optional<int> across;
  bool unrolls = false;  // The loops after the vector loop.
};

// Past this, the pieces of a Concat share their kernels rather than know their places.
constexpr size_t kManyPieces = 8;
constexpr int64_t kFewPicks = 16;

class NestWriter {
 public:
  // Stores `value` in the region's result, starting at `origin` if that is given. If it is that
  // result, the others are stored with it.
  NestWriter(const Region& region, Value value, Vectors vectors, Shape origin = {})
      : region_(region),
        value_(value),
        shape_(value.shape()),
        origin_(std::move(origin)),
        is_one_of_many_(!origin_.empty() && region.result().producer().input_count() > kManyPieces),
        vectors_(vectors) {
    int64_t widest = 4;
    for (Node node : region.nodes()) {
      if (node.output().element_type() == ElementType::kF64) widest = 8;
    }
    lanes_ = vectors.bytes / widest;
    for (Node node : region.NodesOf({Class::kReduction, Class::kRowwise, Class::kConv})) {
      NoteReduction(node);
    }
  }

  // Given `variants`, it may count on a symbol to fill a vector, and adds one for where it does
  // not.
  Launch Write(const std::vector<Layout>& layouts, Layout& chosen_layout,
               std::vector<Variant>* variants = nullptr) const {
    std::vector<Nest> nests;
    for (const Layout& layout : layouts) AddNests(layout, variants != nullptr, nests);
    for (Nest& nest : nests) {
      nest.lanes = vectors_.Fitted(nest.lanes, Typical(Extent(nest.loops[nest.vector_loop])));
    }
    size_t chosen = 0;
    const auto writer = [&](Elements::Folding folding) {
      return [&, folding](Kernel& kernel, size_t way) { WriteNest(kernel, nests[way], folding); };
    };
    // The pieces of a Concat are kernels of their own, which cannot compare their orders.
    std::optional<Launch> launch;
    if (origin_.empty())
      launch = CheapestIfAny(vectors_, nests.size(), writer(Elements::Folding::kFastest), &chosen);
    if (!launch)
      launch = Cheapest(vectors_, nests.size(), writer(Elements::Folding::kOneByOne), &chosen);
    chosen_layout = nests[chosen].layout;
    if (const std::optional<int> across = nests[chosen].across;
        variants != nullptr && across && !FillsBlocks(shape_[*across])) {
      variants->emplace_back(shape_[*across], lanes_ - 1)
          .launches.push_back(Write({chosen_layout}, chosen_layout));
    }
    return std::move(*launch);
  }

  Dim flops() const { return flops_; }

 private:
  void NoteReduction(Node node) {
    const Shape input = node.input(0).shape();
    const bool is_conv = ClassOf(node) == Class::kConv;
    const Dim work = is_conv ? Product(node.output().shape()) *
                                   Product(Slice(node.input(1).shape(), 1, input.size()))
                             : Product(input);
    flops_ += is_conv ? work * 2 : work;
    work_per_element_ = std::max(work_per_element_, Typical(work) / TypicalCount(Product(shape_)));
    has_reduction_ = true;
    if (is_conv || input.size() != shape_.size()) return;
    for (int axis = 0; axis < std::ssize(shape_); ++axis) {
      const bool reduced = ClassOf(node) == Class::kRowwise ? axis + 1 == std::ssize(shape_)
                                                            : node.output().dim(axis) == 1;
      if (reduced && input[axis] != 1 && input[axis] == shape_[axis]) row_axes_.insert(axis);
    }
  }

  Dim Extent(const Axes& axes) const { return Product(Permuted(shape_, axes)); }

  bool FillsBlocks(Dim extent) const {
    return IsMultiple(extent, lanes_) || extent.constant().value_or(0) > lanes_;
  }

  void AddNests(const Layout& layout, bool may_vary, std::vector<Nest>& nests) const {
    // The axes that share a reduction's result go inside, so that it is computed once for them.
    std::vector<Axes> loops;
    std::vector<Axes> row;
    for (int axis : layout) {
      if (shape_[axis] != 1) (row_axes_.contains(axis) ? row : loops).push_back({axis});
    }
    const size_t outside_rows = loops.size();
    loops = Joined(loops, row);
    if (loops.empty()) return nests.push_back({layout, {{}}});

    const size_t last = loops.size() - 1;
    if (last > 0 && PicksKnownColumns(Extent(loops[last])) &&
        loops[last][0] + 1 == std::ssize(shape_))
      return nests.push_back(
          {.layout = layout, .loops = loops, .vector_loop = last - 1, .unrolls = true});
    const bool spans_rows = !row.empty();
    const int wide = Kernel::WideLanes(Extent(loops[last]), lanes_);
    const bool is_wide = has_reduction_ ? !spans_rows : MapsBytes();
    nests.push_back({layout, loops, last, is_wide ? wide : lanes_, spans_rows});
    if (spans_rows && outside_rows > 0) {
      nests.push_back({layout, loops, outside_rows - 1, lanes_});
    }
    const Dim columns = Extent(loops[last]);
    const bool fills_blocks = FillsBlocks(columns) || (may_vary && !columns.is_constant());
    if (!vectors_.spans_threads() && !has_reduction_ && fills_blocks &&
        MayNeedTransposing(layout)) {
      AddTransposingNests(layout, loops, nests);
    }
    const bool has_short_rows =
        !IsMultiple(Extent(loops[last]), lanes_) && Typical(Extent(loops[last])) <= 16 * lanes_;
    if (has_short_rows || has_reduction_) nests.push_back({layout, loops, last, 1, spans_rows});
    if (!has_short_rows) return;
    // As where an image is quantized: bytes are stored one by one anyway.
    if (last > 0 && !has_reduction_ && StoredScalar(value_) == ir::Scalar::kU8 &&
        !vectors_.spans_threads())
      nests.push_back({layout, loops, last - 1, lanes_});
    for (size_t first = last; first-- > (spans_rows ? outside_rows : 0);) {
      loops[first] = Joined(loops[first], loops.back());
      loops.pop_back();
      nests.push_back({layout, loops, first, lanes_, spans_rows});
    }
  }

  // As for masks. Their vectors would be a quarter full.
  bool MapsBytes() const {
    const auto is_byte = [](Value value) { return BytesOf(value.element_type()) == 1; };
    return !vectors_.spans_threads() && std::ranges::all_of(region_.nodes(), [&](Node node) {
      return ClassOf(node) == Class::kElementwise && is_byte(node.output()) &&
             std::ranges::all_of(node.inputs(), is_byte);
    });
  }

  // Each is then a plain load, which is faster than a lane of a processor's gather.
  bool PicksKnownColumns(Dim columns) const {
    const Node node = value_.producer();
    return !vectors_.spans_threads() && region_.nodes().size() == 1 && node.Is("Gather") &&
           node.input(1).is_constant() && node.input(1).rank() == 1 &&
           AxisOf(node) + 1 == node.input(0).rank() &&
           columns.constant().value_or(INT64_MAX) <= kFewPicks;
  }

  bool MayNeedTransposing(const Layout& layout) const {
    // A stored piece of a Concat reads no other, and there may be thousands.
    const std::vector<Value> operands =
        region_.IsStored(value_) ? std::vector{value_} : region_.operands();
    return !region_.NodesOf({Class::kTranspose}).empty() ||
           std::any_of(operands.begin(), operands.end(), [&](Value operand) {
             const Layout own = operand ? region_.LayoutOf(operand) : layout;
             return own.size() == layout.size() ? own != layout
                                                : own != RowMajor(std::ssize(own)) ||
                                                      layout != RowMajor(std::ssize(layout));
           });
  }

  void AddTransposingNests(const Layout& layout, const std::vector<Axes>& loops,
                           std::vector<Nest>& nests) const {
    for (size_t along = 0; along + 1 < loops.size(); ++along) {
      if (2 * Typical(Extent(loops[along])) < lanes_) continue;
      Nest nest{layout, loops, loops.size() - 1, lanes_, false, loops.back()[0]};
      std::rotate(nest.loops.begin() + along, nest.loops.begin() + along + 1, nest.loops.end());
      nests.push_back(nest);
    }
  }

  std::vector<ir::Expr> At(Elements& elements, const Indices& position) const {
    if (value_ == region_.result()) return elements.ResultsAt(position);
    return {elements.At(value_, {position})};
  }

  void Store(Elements& elements, Indices position, const Layout& layout,
             const std::vector<ir::Expr>& results) const {
    Kernel& kernel = elements.kernel();
    for (size_t axis = 0; axis < origin_.size(); ++axis) {
      const Dim start = origin_[axis];
      position[axis] +=
          is_one_of_many_ && start != 0 ? kernel.OpaqueSize(start) : kernel.Size(start);
    }
    elements.StoreResults(position, layout, results);
  }

  void StoreTransposed(Elements& elements, const Nest& nest, Indices position) const {
    Kernel& kernel = elements.kernel();
    IndexSpace& indices = kernel.indices();
    const int across = *nest.across;
    const int along = nest.loops.back()[0];
    Index start = position[across] * lanes_;
    const bool overlaps = !IsMultiple(shape_[across], lanes_);
    if (overlaps) {
      const Dim last = shape_[across] - lanes_;
      start = indices.Below(Min(indices.Emit(start), kernel.Emit(last)), kernel.Size(last + 1));
    }
    std::vector<std::vector<ir::Expr>> lines;  // By lane, and then by result.
    for (int lane = 0; lane < lanes_; ++lane) {
      position[across] = start + lane;
      for (ir::Expr& element : lines.emplace_back(At(elements, position)))
        element = Splat(element, lanes_);
    }
    for (size_t result = 0; result < lines[0].size(); ++result) {
      std::vector<ir::Expr> block(lanes_);
      for (int lane = 0; lane < lanes_; ++lane) block[lane] = lines[lane][result];
      TransposeVectors(block);
      for (int lane = 0; lane < lanes_; ++lane) lines[lane][result] = block[lane];
    }

    const ir::Expr first = indices.EmitFirstLane(position[along]);
    const bool is_partial = kernel.tail_mask().present();
    position[across] =
        overlaps ? start + indices.Lanes(kernel.code().Int(0), lanes_, lanes_)
                 : indices.Lanes(indices.Emit(start), lanes_, kernel.Size(shape_[across]));
    kernel.Unmasked([&] {
      for (int lane = 0; lane < lanes_; ++lane) {
        position[along] = indices.Value(first, true) + lane;
        const ir::Expr exists = is_partial ? first + lane < kernel.Emit(shape_[along]) : ir::Expr();
        kernel.code().If(exists, [&] { Store(elements, position, nest.layout, lines[lane]); });
      }
    });
  }

  void WriteNest(Kernel& kernel, const Nest& nest, Elements::Folding folding) const {
    Shape extents;
    for (const Axes& axes : nest.loops) {
      extents.push_back(nest.across && axes[0] == nest.across ? CeilDiv(Extent(axes), lanes_)
                                                              : Extent(axes));
    }
    const size_t vector = nest.vector_loop;
    const Shape inner = Slice(extents, vector + 1, extents.size());
    const int64_t element_work =
        work_per_element_ * (nest.across ? lanes_ : 1) * TypicalCount(Product(inner));
    // A GPU hides its latency behind other warps, so there a task is a single vector.
    const bool is_fine = vectors_.spans_threads();
    const int64_t chunk =
        ir::RoundUp(is_fine ? 1 : ir::CeilDiv(kLargestTask, element_work), nest.lanes);
    const bool is_chunked =
        !nest.spans_rows && !Surely(LessEqual(extents[vector], is_fine ? chunk : 2 * chunk));

    size_t parallel = vector;
    for (int64_t work = element_work * Typical(extents[vector]);
         parallel > 0 && (row_axes_.contains(nest.loops[parallel - 1][0]) ||
                          (!is_fine && work < kSmallestTask && parallel > 1));) {
      work *= Typical(extents[--parallel]);
    }

    Elements elements(kernel, region_, folding);
    const auto visit = [&](const Indices& counters) {
      Indices position(shape_.size());
      for (size_t loop = 0; loop < counters.size(); ++loop) {
        const Axes& axes = nest.loops[loop];
        const Indices own =
            kernel.indices().Unflatten(counters[loop], kernel.Sizes(Permuted(shape_, axes)));
        for (size_t i = 0; i < axes.size(); ++i) position[axes[i]] = own[i];
      }
      if (nest.across) return StoreTransposed(elements, nest, position);
      Store(elements, position, nest.layout, At(elements, position));
    };
    const Dim chunks = is_chunked ? CeilDiv(extents[vector], chunk) : 1;
    kernel.ForEachTask(Joined(Slice(extents, 0, parallel), {chunks}), [&](const Indices& task) {
      std::optional<Kernel::Span> span;
      if (is_chunked) span = {kernel.indices().Emit(task.back() * chunk), chunk};
      kernel.Loops(Slice(extents, parallel, vector), [&](const Indices& middle) {
        const Indices outer = Joined(Slice(task, 0, parallel), middle);
        kernel.VectorLoop(
            extents[vector], nest.lanes,
            [&](const Index& lanes) {
              const auto body = [&](const Indices& rest) {
                visit(Joined(Joined(outer, {lanes}), rest));
              };
              nest.unrolls ? kernel.Unrolled(inner, body) : kernel.Loops(inner, body);
            },
            span);
      });
    });
  }

  const Region& region_;
  Value value_;
  Shape shape_;
  Shape origin_;
  bool is_one_of_many_;
  Vectors vectors_;
  int lanes_;
  std::set<int> row_axes_;
  bool has_reduction_ = false;
  int64_t work_per_element_ = 1;
  Dim flops_ = 0;
};

// The operands' layouts come first, so that a chain of layers keeps one.
std::vector<Layout> LayoutsToTry(const Region& region) {
  const Shape shape = region.result().shape();
  const Layout row_major = RowMajor(std::ssize(shape));
  if (std::optional<Layout> wanted = region.WantedLayout()) return {std::move(*wanted)};
  std::vector<Layout> layouts;
  const auto add = [&](const Layout& layout) {
    if (layout.size() == shape.size() &&
        std::none_of(layouts.begin(), layouts.end(),
                     [&](const Layout& other) { return SameOrder(shape, layout, other); })) {
      layouts.push_back(layout);
    }
  };
  if (!region.NodesOf({Class::kConv}).empty()) add(ChannelsLast(std::ssize(shape)));
  for (Value operand : region.operands()) {
    if (!operand || region.LayoutOf(operand) == RowMajor(operand.rank())) continue;
    add(region.LayoutOf(operand));
    if (shape.size() > 2) add(ChannelsLast(std::ssize(shape)));
  }
  add(row_major);
  return layouts;
}

Step LoopStep(const Region& region, Vectors vectors) {
  const NestWriter writer(region, region.result(), vectors);
  Step step{.kind = writer.flops() == 0 ? "loop" : "reduce", .flops = writer.flops()};
  step.launches.push_back(writer.Write(LayoutsToTry(region), step.layout, &step.variants));
  return step;
}

// A nest for each piece that is not in its place yet, so that no element has to ask which piece it
// is in.
Step ConcatStep(const Region& region, Vectors vectors) {
  const Node concat = region.concat();
  const int64_t axis = AxisOf(concat);
  std::vector<Layout> layouts = LayoutsToTry(region);
  Step step{.kind = "concat", .flops = 0, .layout = layouts[0]};
  Shape origin(concat.output().rank(), 0);
  const Extension* extension = region.ExtensionOf(region.result());
  for (Value piece : concat.inputs()) {
    const View* place = region.IsStored(piece) ? region.ViewOf(piece) : nullptr;
    const bool is_viewed =
        place != nullptr && place->whole == region.Destination() && place->start == origin[axis];
    const bool is_past =
        extension != nullptr && region.IsStored(piece) && region.Outside(piece) == extension->past;
    if (!is_viewed && !is_past) {
      step.launches.push_back(
          NestWriter(region, piece, vectors, origin).Write(layouts, step.layout));
      step.launches.back().tasks *= Min(Product(piece.shape()), 1);
      layouts = {step.layout};
    }
    origin[axis] += piece.dim(axis);
  }
  return step;
}

}  // namespace

Step NestStep(const Region& region, Vectors vectors) {
  if (const auto own_nest = PrimitiveOf(region.node()).own_nest) return own_nest(region, vectors);
  return (region.concat() ? ConcatStep : LoopStep)(region, vectors);
}

Launch CopyLaunch(const Region& region, Value source, Vectors vectors) {
  Layout layout = RowMajor(source.rank());
  return NestWriter(region, source, vectors).Write({layout}, layout);
}

}  // namespace smelt::kit
