// A product's weights with the depth innermost. That suits cuBLASLt, and a warp that sums one
// column.
#pragma once

#include "smelt/kit/kernel/launch.h"
#include "smelt/kit/products/matmul.h"

namespace smelt::cuda {

// A constant matrix, which the bundle keeps transposed.
class TurnedWeights : public kit::MatMulOperands {
 public:
  TurnedWeights(const kit::Region& region, Node matmul);

  static kit::Packing packing();
  ir::Expr Right(kit::Elements& elements, const kit::Index& matrix, const kit::Index& row,
                 const kit::Index& column) const override;

 private:
  Value weights_;
};

// Those of a smelt.BlockMatMul, which lie that way as they are.
class CodedWeights : public kit::MatMulOperands {
 public:
  CodedWeights(const kit::Region& region, Node product)
      : MatMulOperands(region, product, true), node_(product) {}

  static bool AreIn(Node product);
  ir::Expr Right(kit::Elements& elements, const kit::Index& matrix, const kit::Index& row,
                 const kit::Index& column) const override;

 private:
  Node node_;
};

}  // namespace smelt::cuda
