#include "plugins/cpu/kernels/panels.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <string>

namespace smelt::cpu {
namespace {

using codegen::Index;
using codegen::Kernel;
using codegen::Memory;
using ir::Expr;

template <size_t kBytes>
void CopyStrided(std::byte* to, const std::byte* from, int64_t count, int64_t stride) {
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * kBytes, from + i * stride * kBytes, kBytes);
}

void CopyRow(std::byte* to, const std::byte* from, int64_t count, int64_t stride, int64_t bytes) {
  if (stride == 1) {
    std::memcpy(to, from, count * bytes);
    return;
  }
  constexpr decltype(&CopyStrided<1>) kBySize[] = {CopyStrided<1>, CopyStrided<2>, CopyStrided<4>,
                                                   CopyStrided<8>};
  kBySize[std::countr_zero(static_cast<uint64_t>(bytes))](to, from, count, stride);
}

uint32_t BF16Bits(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return (std::isnan(value) ? bits | 0x400000 : bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

std::vector<std::byte> Pack(const std::byte* source, int64_t bytes,
                            const ConstantMatrices& matrices, PanelOrder order) {
  const int64_t rows = std::ssize(matrices.row_offsets);
  const int64_t depth = order.pairs_steps ? ir::CeilDiv(rows, 2) : rows;
  const int64_t group_columns = order.columns * order.group;
  const int64_t padded = ir::RoundUp(matrices.columns, group_columns);
  std::vector<std::byte> packed(matrices.count * padded * depth * bytes);
  std::byte* out = packed.data();
  std::vector<float> first(order.columns);
  std::vector<float> second(order.columns);
  const auto write_panel = [&](int64_t matrix, int64_t column, int64_t first_step) {
    const int64_t count = std::min(order.columns, matrices.columns - column);
    const int64_t start = matrix * matrices.matrix_stride + column * matrices.column_stride;
    const auto copy = [&](void* to, int64_t row) {
      CopyRow(static_cast<std::byte*>(to), source + (start + matrices.row_offsets[row]) * bytes,
              count, matrices.column_stride, bytes);
    };
    const auto pair = [&](int64_t row) {
      copy(first.data(), row);
      if (row + 1 < rows) copy(second.data(), row + 1);
      for (int64_t i = 0; i < count; ++i) {
        const uint32_t both = BF16Bits(first[i]) | (row + 1 < rows ? BF16Bits(second[i]) << 16 : 0);
        std::memcpy(out + i * sizeof both, &both, sizeof both);
      }
    };
    for (int64_t step = first_step; step < std::min(depth, first_step + order.depth_block);
         ++step) {
      if (count > 0) order.pairs_steps ? pair(2 * step) : copy(out, step);
      out += order.columns * bytes;
    }
  };
  for (int64_t matrix = 0; matrix < matrices.count; ++matrix) {
    for (int64_t group = 0; group < padded; group += group_columns) {
      for (int64_t row = 0; row < depth; row += order.depth_block) {
        for (int64_t panel = 0; panel < order.group; ++panel) {
          write_panel(matrix, group + panel * order.columns, row);
        }
      }
    }
  }
  return packed;
}

void WriteByRows(Kernel& kernel, const Tile& tile, const RunTimeMatrix& matrix, const Index& start,
                 const Memory& panel) {
  const Expr zeros = kernel.code().Int(0, {tile.scalar(), tile.lanes()});
  kernel.Loop(matrix.rows, [&](const Index& row) {
    const Index line = row * tile.columns();
    // Stale bits in the unused columns could be subnormal numbers, which are slow.
    if (!codegen::IsMultiple(matrix.columns, tile.columns())) {
      for (int64_t column = 0; column < tile.columns(); column += tile.lanes()) {
        kernel.code().Store(zeros, panel.At(kernel.indices().Emit(line + column)).address);
      }
    }
    kernel.VectorLoop(
        matrix.columns, tile.lanes(),
        [&](const Index& column) {
          kernel.Store(panel, line + column - start, matrix.element(row, column));
        },
        Kernel::Part{kernel.indices().Emit(start), tile.columns()});
  });
}

void WriteByColumns(Kernel& kernel, const Tile& tile, const RunTimeMatrix& matrix,
                    const Index& start, const Memory& panel) {
  codegen::IndexSpace& indices = kernel.indices();
  const int lanes = tile.lanes();
  const Index columns = kernel.Size(matrix.columns);
  kernel.Loop(tile.columns() / lanes, [&](const Index& vector) {
    // Columns past the last repeat it, which needs no guard.
    codegen::Indices sources;
    for (int lane = 0; lane < lanes; ++lane) {
      const Expr column = indices.Emit(start + vector * lanes + lane);
      sources.push_back(indices.Below(Min(column, indices.Emit(columns - 1)), columns));
    }
    kernel.VectorLoop(matrix.rows, lanes, [&](const Index& rows) {
      std::vector<Expr> block;
      for (const Index& column : sources)
        block.push_back(Splat(matrix.element(rows, column), lanes));
      TransposeVectors(block);
      const Memory corner = panel.At(indices.EmitFirstLane(rows * tile.columns() + vector * lanes));
      for (int row = 0; row < lanes; ++row) {
        kernel.code().Store(block[row], corner.At(kernel.code().Int(row * tile.columns())).address);
      }
    });
  });
}

}  // namespace

codegen::Packing InPanels(const ConstantMatrices& matrices, PanelOrder order) {
  std::string name = "panels";
  for (int64_t number : {matrices.count, matrices.columns, matrices.column_stride, order.columns,
                         order.group, order.depth_block}) {
    name += " " + std::to_string(number);
  }
  const auto offsets = std::as_bytes(std::span(matrices.row_offsets));
  name.append(reinterpret_cast<const char*>(offsets.data()), offsets.size());
  return {name, [matrices, order](Value constant) {
            const ir::Scalar stored = codegen::StoredScalar(constant);
            if (stored == Widened(stored)) {
              return Pack(constant.bytes().data(), BytesOf(stored), matrices, order);
            }
            const std::vector<double> exact = constant.floats().value();
            const std::vector<float> floats(exact.begin(), exact.end());
            return Pack(std::as_bytes(std::span(floats)).data(), sizeof(float), matrices, order);
          }};
}

void WritePanel(Kernel& kernel, const Tile& tile, const RunTimeMatrix& matrix, const Index& number,
                const Memory& panel) {
  const auto write = matrix.reads_down_columns ? WriteByColumns : WriteByRows;
  write(kernel, tile, matrix, number * tile.columns(), panel);
  tile.NarrowPanel(kernel, panel, matrix.rows);
}

}  // namespace smelt::cpu
