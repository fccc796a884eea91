// A convolution as a matrix product for each group, on tensors whose channels are innermost:
//
//   [output positions, taps * input channels] x [taps * input channels, output channels]
//
// The left matrix never exists whole: a task gathers the windows of its own rows.

#include <utility>

#include "plugins/cpu/kernels/layout.h"
#include "plugins/cpu/kernels/product.h"

namespace smelt::cpu {
namespace {

using namespace codegen;  // NOLINT(google-build-using-namespace)
using ir::Expr;

class ConvOperands : public Operands {
 public:
  // The depth runs over the filter's axes in the order `window_order`; the channels are axis 0.
  ConvOperands(const Region& region, Node conv, Layout window_order)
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

    const bool reads_each_pixel =
        depth == filter[0] && matrices == 1 &&
        conv.attribute("pads").Ints() == std::vector<int64_t>(2 * (rank - 2), 0) &&
        conv.attribute("strides").Ints() == std::vector<int64_t>(rank - 2, 1);
    if (reads_each_pixel && region.IsDense(x, ChannelsLast(x.rank()))) {
      dense_left = region.Outside(x);
    }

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

  void GatherRow(Elements& elements, const Index& group, const Index& row,
                 const Memory& to) const override {
    Kernel& kernel = elements.kernel();
    const Indices position = kernel.indices().Unflatten(row, kernel.Sizes(positions_));
    const Index first_channel = group * kernel.Size(conv_.input(1).dim(1));
    const int lanes = Kernel::WideLanes(window_.back(), kernel.LanesOf(to.scalar));
    const Shape outer = Slice(window_, 0, window_.size() - 1);
    // A partial vector runs over into what the next one writes.
    const auto copy_run = [&](const Indices& run) {
      kernel.VectorLoop(window_.back(), lanes, [&](const Index& along) {
        const Indices step = Joined(run, {along});
        const Indices tap = InFilter(step);
        Point source = ConvolutionSource(kernel, conv_, Slice(position, 1, position.size()),
                                         Slice(tap, 1, tap.size()));
        source.index = Joined({position[0], first_channel + tap[0]}, source.index);
        kernel.Store(to, kernel.indices().Flatten(step, kernel.Sizes(window_)),
                     elements.AtOr(conv_.input(0), source, kernel.code().Int(0, to.scalar)));
      });
    };
    Surely(LessEqual(window_.back(), lanes)) ? kernel.Unrolled(outer, copy_run)
                                             : kernel.Loops(outer, copy_run);
  }

  Expr Right(Elements& elements, const Index& group, const Index& row,
             const Index& column) const override {
    Kernel& kernel = elements.kernel();
    const Indices tap = InFilter(kernel.indices().Unflatten(row, kernel.Sizes(window_)));
    return elements.At(conv_.input(1), {Joined({group * kernel.Size(columns) + column}, tap)});
  }

  Indices Position(Kernel& kernel, const Index& group, const Index& row,
                   const Index& column) const override {
    Indices position = kernel.indices().Unflatten(row, kernel.Sizes(positions_));
    position.insert(position.begin() + 1, group * kernel.Size(columns) + column);
    return position;
  }

 private:
  Indices InFilter(const Indices& step) const {
    Indices tap(step.size());
    for (size_t i = 0; i < step.size(); ++i) tap[window_order_[i]] = step[i];
    return tap;
  }

  Node conv_;
  Layout window_order_;
  Shape window_;
  Shape positions_;  // The batch, and the output's spatial axes.
};

}  // namespace

Step ConvStep(const Region& region, Node conv, const Machine& machine) {
  const Value weights = conv.input(1);
  const int64_t groups = conv.attribute("group").Int(1);
  if (groups > 1 && Typical(weights.dim(0)) < 4 * groups)
    return DepthwiseStep(region, conv, machine);

  const int64_t rank = region.result().rank();
  const Layout layout = WantedLayout(region).value_or(ChannelsLast(rank));
  const ConvOperands operands(region, conv, WithInnermost(rank - 1, 0));
  if (machine.uses_winograd && SuitsWinograd(conv)) {
    Step step{.kind = "winograd", .flops = operands.flops(), .layout = layout};
    step.launches.push_back(WinogradLaunch(region, conv, layout, machine));
    return step;
  }
  // A model's own input has its rows contiguous, not its channels.
  const ConvOperands by_rows(region, conv, RowMajor(rank - 1));
  Step step = ProductStep(region, {&operands, &by_rows}, layout, machine);
  step.kind = Product(Slice(weights.shape(), 2, rank)) == 1 ? "pointwise" : "conv";
  return step;
}

}  // namespace smelt::cpu
