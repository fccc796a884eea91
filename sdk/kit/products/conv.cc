#include "smelt/kit/products/conv.h"

#include <utility>

namespace smelt::kit {

using ir::Expr;

constexpr int kFewestLanes = 4;

bool IsDepthwise(Node conv) {
  const int64_t groups = conv.attribute("group").Int(1);
  return groups > 1 && Typical(conv.input(1).dim(0)) < 4 * groups;
}

ConvOperands::ConvOperands(const Region& region, Node conv, Layout window_order)
    : conv_(conv), window_order_(std::move(window_order)) {
  const Value x = conv.input(0);
  const Value weights = conv.input(1);
  product = conv.output();
  const size_t rank = product.rank();
  const Shape filter = Slice(weights.shape(), 1, rank);
  window_ = Permuted(filter, window_order_);
  positions_ = Joined({product.dim(0)}, Slice(product.shape(), 2, rank));
  matrices = conv.attribute("group").Int(1);
  rows = Product(positions_);
  columns = FloorDiv(weights.dim(0), matrices);
  depth = Product(filter);

  const bool reads_pixels =
      matrices == 1 && region.IsDense(x, ChannelsLast(x.rank())) &&
      conv.attribute("pads").Ints() == std::vector<int64_t>(2 * (rank - 2), 0);
  if (reads_pixels && depth == filter[0] &&
      conv.attribute("strides").Ints() == std::vector<int64_t>(rank - 2, 1)) {
    dense_left = region.Outside(x);
  }
  has_whole_rows_ = reads_pixels && window_order_.back() == 0 && BytesOf(x.element_type()) == 1 &&
                    conv.attribute("dilations").Ints().back() == 1;

  if (!weights.is_constant() || weights.element_count() == 0) return;
  const int64_t size = depth.constant().value();
  const int64_t filters = columns.constant().value();
  constant_right = {weights, matrices.constant().value(), filters, filters * size, size, {0}};
  for (int axis : window_order_) {
    const int64_t extent = filter[axis].constant().value();
    const int64_t stride = Product(Slice(filter, axis + 1, filter.size())).constant().value();
    for (int64_t outer : std::exchange(constant_right->row_offsets, {})) {
      for (int64_t i = 0; i < extent; ++i)
        constant_right->row_offsets.push_back(outer + i * stride);
    }
  }
}

void ConvOperands::GatherRow(Elements& elements, const Index& group, const Index& row,
                             const Memory& to) const {
  Kernel& kernel = elements.kernel();
  const Indices position = kernel.indices().Unflatten(row, kernel.Sizes(positions_));
  const size_t first_in_run = window_.size() - (has_whole_rows_ ? 2 : 1);
  const Shape outer = Slice(window_, 0, first_in_run);
  const Shape inner = Slice(window_, first_in_run, window_.size());
  const Dim length = Product(inner);
  int lanes = Kernel::WideLanes(length, kernel.LanesToCopy(to.scalar, length));
  const bool is_short = Surely(LessEqual(length, lanes));
  // As in a model's first layer. Away from the image's edges such a run is loaded as a small whole
  // vector, since masks take longer than the copy, and the processor fetches nothing ahead of them.
  const bool is_along_row =
      is_short && length != 1 && window_order_.back() == std::ssize(outer) && !has_whole_rows_;
  while (is_along_row && lanes > kFewestLanes && Surely(LessEqual(length, lanes / 2))) lanes /= 2;
  const auto copy = [&](bool is_inside) {
    // A partial vector runs over into what the next one writes.
    const auto copy_run = [&](const Indices& run) {
      kernel.VectorLoop(is_inside ? lanes : length, lanes, [&](const Index& along) {
        const Indices step = Joined(run, kernel.indices().Unflatten(along, kernel.Sizes(inner)));
        kernel.Store(to, kernel.indices().Flatten(step, kernel.Sizes(window_)),
                     Input(elements, group, position, step, is_inside));
      });
    };
    is_short ? kernel.Unrolled(outer, copy_run) : kernel.Loops(outer, copy_run);
  };
  if (!is_along_row) return copy(false);
  kernel.code().If(IsInside(kernel, position, lanes), [&] { copy(true); }, [&] { copy(false); });
}

// Whether the window at `position`, were it `width` taps wide, would lie within the image.
Expr ConvOperands::IsInside(Kernel& kernel, const Indices& position, Dim width) const {
  const Indices output = Slice(position, 1, position.size());
  Indices last;
  for (size_t axis = 0; axis < output.size(); ++axis)
    last.push_back(kernel.Size(axis + 1 < output.size() ? conv_.input(1).dim(2 + axis) : width) -
                   1);
  const Point end = ConvolutionSource(kernel, conv_, output, last);
  const Expr fits = kernel.indices().InRange(end.index.back(), kernel.Size(conv_.input(0).dim(-1)));
  return Both(ConvolutionSource(kernel, conv_, output, Indices(output.size())).guard,
              Both(end.guard, fits));
}

Expr ConvOperands::Right(Elements& elements, const Index& group, const Index& row,
                         const Index& column) const {
  Kernel& kernel = elements.kernel();
  const Indices tap = InFilter(kernel.indices().Unflatten(row, kernel.Sizes(window_)));
  return elements.At(conv_.input(1), {Joined({group * kernel.Size(columns) + column}, tap)});
}

Indices ConvOperands::Position(Kernel& kernel, const Index& group, const Index& row,
                               const Index& column) const {
  Indices position = kernel.indices().Unflatten(row, kernel.Sizes(positions_));
  position.insert(position.begin() + 1, group * kernel.Size(columns) + column);
  return position;
}

Indices ConvOperands::InFilter(const Indices& step) const {
  Indices tap(step.size());
  for (size_t i = 0; i < step.size(); ++i) tap[window_order_[i]] = step[i];
  return tap;
}

Expr ConvOperands::Input(Elements& elements, const Index& group, const Indices& position,
                         const Indices& step, bool is_inside) const {
  Kernel& kernel = elements.kernel();
  const Indices tap = InFilter(step);
  const Index channel = group * kernel.Size(conv_.input(1).dim(1)) + tap[0];
  Point source = ConvolutionSource(kernel, conv_, Slice(position, 1, position.size()),
                                   Slice(tap, 1, tap.size()));
  if (is_inside) source.guard = {};
  source.index = Joined({position[0], channel}, source.index);
  return elements.AtOr(conv_.input(0), source,
                       kernel.code().Int(0, ComputedScalar(conv_.input(0))));
}

Expr ConvOperands::Left(Elements& elements, const Index& group, const Index& row,
                        const Index& column) const {
  Kernel& kernel = elements.kernel();
  const Indices position = kernel.indices().Unflatten(row, kernel.Sizes(positions_));
  return Input(elements, group, position,
               kernel.indices().Unflatten(column, kernel.Sizes(window_)));
}

}  // namespace smelt::kit
