// A convolution as a matrix product for each group, on tensors whose channels are innermost:
//
//   [output positions, taps * input channels] x [taps * input channels, output channels]
//
// The left matrix never exists whole: a task gathers the windows of its own rows.

#include "plugins/cpu/kernels/product.h"

namespace smelt::cpu {
namespace {

using namespace codegen;  // NOLINT(google-build-using-namespace)
using ir::Expr;

class ConvOperands : public Operands {
 public:
  ConvOperands(const Region& region, Node conv) : conv_(conv) {
    const Value x = conv.input(0);
    const Value weights = conv.input(1);
    product = conv.output();
    const size_t rank = product.rank();
    channels_ = weights.dim(1);
    taps_ = Slice(weights.shape(), 2, rank);
    positions_ = Joined({product.dim(0)}, Slice(product.shape(), 2, rank));
    matrices = conv.attribute("group").Int(1);
    rows = Product(positions_);
    columns = FloorDiv(weights.dim(0), matrices);
    depth = Product(taps_) * channels_;

    const bool reads_each_pixel =
        Product(taps_) == 1 && matrices == 1 &&
        conv.attribute("pads").Ints() == std::vector<int64_t>(2 * taps_.size(), 0) &&
        conv.attribute("strides").Ints() == std::vector<int64_t>(taps_.size(), 1);
    if (reads_each_pixel && region.IsStored(x) &&
        SameOrder(x.shape(), region.LayoutOf(x), ChannelsLast(x.rank()))) {
      dense_left = region.Outside(x);
    }

    if (!weights.is_constant() || weights.element_count() == 0) return;
    const int64_t taps = Product(taps_).constant().value();
    const int64_t filter = depth.constant().value();
    const int64_t filters = columns.constant().value();
    constant_right = {weights, matrices.constant().value(), filters, filters * filter, filter};
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t offset = tap; offset < filter; offset += taps) {
        constant_right->row_offsets.push_back(offset);
      }
    }
  }

  void GatherRow(Elements& elements, const Index& group, const Index& row,
                 const Memory& to) const override {
    Kernel& kernel = elements.kernel();
    const Indices position = kernel.indices().Unflatten(row, kernel.Sizes(positions_));
    const Index channels = kernel.Size(channels_);
    const int native = kernel.LanesOf(to.scalar);
    const int lanes = Typical(channels_) < 4 ? 1 : Kernel::WideLanes(channels_, native);
    kernel.Loops(taps_, [&](const Indices& tap) {
      const Point pixel =
          ConvolutionSource(kernel, conv_, Slice(position, 1, position.size()), tap);
      const Index start = kernel.indices().Flatten(tap, kernel.Sizes(taps_)) * channels;
      const auto copy = [&](const Index& channel) {
        const Point source{Joined({position[0], group * channels + channel}, pixel.index),
                           pixel.guard};
        kernel.Store(to, start + channel,
                     elements.AtOr(conv_.input(0), source, kernel.code().Int(0, to.scalar)));
      };
      if (lanes > 1 || !channels.constant()) return kernel.VectorLoop(channels_, lanes, copy);
      for (int64_t channel = 0; channel < *channels.constant(); ++channel) copy(channel);
    });
  }

  Expr Right(Elements& elements, const Index& group, const Index& row,
             const Index& column) const override {
    Kernel& kernel = elements.kernel();
    const Indices step = kernel.indices().Unflatten(row, kernel.Sizes(Joined(taps_, {channels_})));
    const Index filter = group * kernel.Size(columns) + column;
    return elements.At(conv_.input(1),
                       {Joined({filter, step.back()}, Slice(step, 0, taps_.size()))});
  }

  Indices Position(Kernel& kernel, const Index& group, const Index& row,
                   const Index& column) const override {
    Indices position = kernel.indices().Unflatten(row, kernel.Sizes(positions_));
    position.insert(position.begin() + 1, group * kernel.Size(columns) + column);
    return position;
  }

 private:
  Node conv_;
  Dim channels_;  // Of the input, in one group.
  Shape taps_;
  Shape positions_;  // The batch, and the output's spatial axes.
};

}  // namespace

Step ConvStep(const Region& region, Node conv, const Machine& machine) {
  const Value weights = conv.input(1);
  const int64_t groups = conv.attribute("group").Int(1);
  if (groups > 1 && Typical(weights.dim(0)) < 4 * groups) return LoopStep(region, machine);

  const int64_t rank = region.result().rank();
  const Layout layout = region.MayChooseLayout() ? ChannelsLast(rank) : RowMajor(rank);
  const ConvOperands operands(region, conv);
  if (machine.uses_winograd && SuitsWinograd(conv)) {
    Step step{.kind = "winograd", .flops = operands.flops(), .layout = layout};
    step.launches.push_back(WinogradLaunch(region, conv, layout, machine));
    return step;
  }
  Step step = ProductStep(region, operands, layout, machine);
  step.kind = Product(Slice(weights.shape(), 2, rank)) == 1 ? "pointwise" : "conv";
  return step;
}

}  // namespace smelt::cpu
