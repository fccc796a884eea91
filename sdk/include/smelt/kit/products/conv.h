// A convolution as a matrix product for each group, on tensors whose channels are innermost:
//
//   [output positions, taps * input channels] x [taps * input channels, output channels]
#pragma once

#include "smelt/kit/products/operands.h"

namespace smelt::kit {

// With fewer than four filters in each of several groups, it is no matrix product worth the name.
bool IsDepthwise(Node conv);

class ConvOperands : public Operands {
 public:
  // The depth runs over the filter's axes in the order `window_order`; the channels are axis 0.
  ConvOperands(const Region& region, Node conv, Layout window_order);

  ir::Expr Left(Elements& elements, const Index& group, const Index& row,
                const Index& column) const override;
  void GatherRow(Elements& elements, const Index& group, const Index& row,
                 const Memory& to) const override;
  ir::Expr Right(Elements& elements, const Index& group, const Index& row,
                 const Index& column) const override;
  Indices Position(Kernel& kernel, const Index& group, const Index& row,
                   const Index& column) const override;

 private:
  Indices InFilter(const Indices& step) const;
  ir::Expr Input(Elements& elements, const Index& group, const Indices& position,
                 const Indices& step, bool is_inside = false) const;
  ir::Expr IsInside(Kernel& kernel, const Indices& position, Dim width) const;

  Node conv_;
  Layout window_order_;
  Shape window_;
  bool has_whole_rows_;  // Its last two axes are one run of the input, which is of bytes.
  Shape positions_;      // The batch, and the output's spatial axes.
};

}  // namespace smelt::kit
