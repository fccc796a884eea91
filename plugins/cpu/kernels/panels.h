// Arranges the right operand of a product in panels: a constant when compiling, and anything else
// as the kernel runs.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "plugins/codegen/products/operands.h"
#include "plugins/cpu/kernels/tile.h"

namespace smelt::cpu {

using codegen::ConstantMatrices;

// The order in which a product's tasks read its panels, which makes the weights one stream:
// by matrix, by group of panels, by block of the depth, by panel in the group.
struct PanelOrder {
  int64_t columns;  // Of a panel.
  int64_t group;
  int64_t depth_block;
  bool pairs_steps;  // As the tile does; the depth block then counts pairs.
};

// Columns past the last are zero, and 16-bit floats become f32.
codegen::Packing InPanels(const ConstantMatrices& matrices, PanelOrder order);

// The element at (row, column).
using MatrixElement = std::function<ir::Expr(const codegen::Index&, const codegen::Index&)>;

struct RunTimeMatrix {
  Dim rows;
  Dim columns;
  MatrixElement element;
  bool reads_down_columns;  // Its columns, not its rows, are contiguous.
};

// Writes panel `number`. `panel` has room for the rows rounded up to whole vectors.
void WritePanel(codegen::Kernel& kernel, const Tile& tile, const RunTimeMatrix& matrix,
                const codegen::Index& number, const codegen::Memory& panel);

}  // namespace smelt::cpu
