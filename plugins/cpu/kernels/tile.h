// The innermost step of every matrix product: a few rows times one panel, summed in registers.
//
// A panel is `columns()` columns of the right operand, row after row, so a tile reads it in order.
#pragma once

#include <functional>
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

  // Rows of a matrix, `stride` elements apart.
  struct Rows {
    codegen::Memory first;
    ir::Expr stride;

    codegen::Memory At(ir::Expr row) const { return first.At(row * stride); }
  };

  // sums (+)= left * panel, for `rows` rows and `depth` steps.
  struct Block {
    Rows left;
    codegen::Memory panel;
    Rows sums;
    ir::Expr rows;
    ir::Expr depth;
    ir::Expr accumulates;
    bool prefetches = false;  // As many bytes as follow the panel's, spread over the tiles.
  };

  // Calls `after` with the first row and the number of rows of each tile that is done.
  void Multiply(ir::Builder& code, const Block& block,
                const std::function<void(ir::Expr, ir::Expr)>& after = {}) const;

 private:
  ir::Scalar scalar_;
  int lanes_;
  TileShape shape_;
  std::string function_;
};

// A row length of at least `elements` that keeps the rows of a tile in different cache sets.
Dim PaddedStride(Dim elements);

}  // namespace smelt::cpu
