// The innermost step of every matrix product: a few rows times one panel, summed in registers.
//
// A panel is `columns()` columns of the right operand, row after row, so a tile reads it in order.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "plugins/codegen/kernel/kernel.h"
#include "plugins/cpu/kernels/templates.h"

namespace smelt::cpu {

class Tile {
 public:
  // Takes the target's shape that wastes least on a product with this many columns.
  Tile(const Machine& machine, ir::Scalar scalar, Dim columns);

  ir::Scalar scalar() const { return scalar_; }
  int lanes() const { return lanes_; }
  int64_t rows() const { return shape_.rows; }
  int64_t columns() const { return int64_t{shape_.vectors} * lanes_; }

  // In bf16, each four bytes of an operand hold two steps of the depth. Operands are gathered in
  // f32, and then narrowed where they lie; otherwise narrowing does nothing.
  bool pairs_steps() const { return products_ != Products::kExact; }
  template <typename Size>
  Size Narrowed(Size depth) const {
    return pairs_steps() ? CeilDiv(depth, 2) : depth;
  }
  void NarrowRow(codegen::Kernel& kernel, const codegen::Memory& row, Dim depth) const;
  void NarrowPanel(codegen::Kernel& kernel, const codegen::Memory& panel, Dim depth) const;

  // Rows of a matrix, `stride` elements apart.
  struct Rows {
    codegen::Memory first;
    ir::Expr stride;

    codegen::Memory At(ir::Expr row) const { return first.At(row * stride); }
  };

  // A tile's share of a block of rows.
  struct Slot {
    ir::Expr number;
    ir::Expr tiles;  // In the block.
    ir::Expr first_row;
    ir::Expr rows;
  };

  // sums (+)= left * panel, for a narrowed `depth`. The rows are those of the whole block.
  struct Update {
    Rows left;
    codegen::Memory panel;
    Rows sums;
    ir::Expr depth;
    ir::Expr accumulates;
    // A later panel of the same depth, of which each tile of the block prefetches a share.
    std::optional<codegen::Memory> ahead;
  };

  void ForEachSlot(ir::Expr rows, const std::function<void(const Slot&)>& body) const;
  void Multiply(const Slot& slot, const Update& update) const;

  // For every tile of a block of this many rows.
  void Multiply(ir::Expr rows, const Update& update) const {
    ForEachSlot(rows, [&](const Slot& slot) { Multiply(slot, update); });
  }

 private:
  ir::Scalar scalar_;
  Products products_;
  int lanes_;
  TileShape shape_;
  std::string function_;
};

// A row length of at least `elements` that keeps the rows of a tile in different cache sets.
Dim PaddedStride(Dim elements);

}  // namespace smelt::cpu
