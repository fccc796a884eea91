#include "plugins/cpu/kernels/tile.h"

#include <algorithm>
#include <memory>
#include <vector>

namespace smelt::cpu {
namespace {

using ir::Expr;
using ir::Scalar;

constexpr int64_t kUnroll = 4;
constexpr int64_t kCacheLine = 64;

enum Parameter {
  kRows,
  kLeft,
  kLeftStride,  // Strides are in bytes.
  kPanel,
  kDepth,
  kSums,
  kSumsStride,
  kAccumulates,
  kAhead,      // What to prefetch,
  kAheadStep,  // and how many bytes of it to pass in each step of the depth.
};

Expr Accumulate(Products products, Expr left, Expr right, Expr sum) {
  if (products == Products::kExact) return MulAdd(left, right, sum);
  if (products == Products::kBF16) return DotPairs(left, right, sum);
  const auto first = [](Expr pair) {
    return Bitcast(Bitcast(pair, Scalar::kU32) << 16, Scalar::kF32);
  };
  const auto second = [](Expr pair) {
    return Bitcast(Bitcast(pair, Scalar::kU32) & 0xffff0000, Scalar::kF32);
  };
  return MulAdd(first(left), first(right), MulAdd(second(left), second(right), sum));
}

// The lines that `kUnroll` steps pass, and no more: asking again for a line that is on its way
// delays the tile's own loads.
void PrefetchShare(ir::Builder& code, Expr k, int64_t panel_row_bytes) {
  const Expr step = code.Parameter(kAheadStep);
  const Expr ahead = Advance(code.Parameter(kAhead), k * step);
  code.Prefetch(ahead, 2);
  code.If(step > kCacheLine / kUnroll, [&] {
    // Enough for three tiles to cover a panel between them; fewer wait on memory anyway.
    const Expr bytes = Min(step, ir::CeilDiv(panel_row_bytes, 3)) * kUnroll;
    code.For(code.Int(kCacheLine), bytes, kCacheLine, 1,
             [&](Expr offset) { code.Prefetch(Advance(ahead, offset), 2); });
  });
}

void WriteTile(ir::Builder& code, Products products, ir::Type vector, int rows, int vectors) {
  const int64_t element_bytes = BytesOf(vector.scalar);
  const int64_t vector_bytes = element_bytes * vector.lanes;
  const auto for_each_sum = [&](const auto& body) {
    for (int row = 0; row < rows; ++row) {
      const Expr address = Advance(code.Parameter(kSums), code.Parameter(kSumsStride) * row);
      for (int v = 0; v < vectors; ++v) body(row * vectors + v, Advance(address, v * vector_bytes));
    }
  };
  std::vector<ir::Variable> sums;
  for_each_sum([&](int, Expr) { sums.emplace_back(code.Int(0, vector)); });
  code.If(!Equal(code.Parameter(kAccumulates), 0), [&] {
    for_each_sum([&](int sum, Expr address) { sums[sum].Set(code.Load(vector, address)); });
  });

  const auto step = [&](Expr k, int64_t unrolled) {
    const Expr panel = Advance(code.Parameter(kPanel), k * (vectors * vector_bytes));
    std::vector<Expr> right(vectors);
    for (int v = 0; v < vectors; ++v) {
      right[v] = code.Load(vector, Advance(panel, (unrolled * vectors + v) * vector_bytes));
    }
    for (int row = 0; row < rows; ++row) {
      const Expr start = Advance(code.Parameter(kLeft), code.Parameter(kLeftStride) * row);
      const Expr left = code.Load(
          vector.scalar, Advance(Advance(start, k * element_bytes), unrolled * element_bytes));
      for (int v = 0; v < vectors; ++v) {
        const ir::Variable& sum = sums[row * vectors + v];
        sum.Set(Accumulate(products, left, right[v], sum.Get()));
      }
    }
  };
  const Expr depth = code.Parameter(kDepth);
  const Expr unrolled_depth = depth & -kUnroll;
  code.For(code.Int(0), unrolled_depth, kUnroll, 1, [&](Expr k) {
    PrefetchShare(code, k, vectors * vector_bytes);
    for (int64_t unrolled = 0; unrolled < kUnroll; ++unrolled) step(k, unrolled);
  });
  code.For(unrolled_depth, depth, 1, 1, [&](Expr k) { step(k, 0); });
  for_each_sum([&](int sum, Expr address) { code.Store(sums[sum].Get(), address); });
}

std::unique_ptr<ir::Function> TileFunction(Products products, ir::Type vector, TileShape shape) {
  constexpr Scalar kInt = Scalar::kI64;
  constexpr Scalar kPointer = Scalar::kPointer;
  ir::Builder code({},
                   {kInt, kPointer, kInt, kPointer, kInt, kPointer, kInt, kInt, kPointer, kInt});
  for (int rows = shape.rows; rows > 0; --rows) {
    code.If(Equal(code.Parameter(kRows), rows), [&] {
      WriteTile(code, products, vector, rows, shape.vectors);
      code.Return();
    });
  }
  return code.Finish();
}

}  // namespace

Tile::Tile(const Machine& machine, Scalar scalar, Dim columns)
    : scalar_(scalar),
      products_(scalar == Scalar::kF32 ? machine.products : Products::kExact),
      lanes_(machine.target.vector_bytes / std::max<int64_t>(4, BytesOf(scalar))) {
  const auto cost = [&](const TileShape& shape) {
    const int64_t padded = ir::RoundUp(Typical(columns), int64_t{shape.vectors} * lanes_);
    return static_cast<double>(padded) / shape.efficiency;
  };
  shape_ = *std::min_element(machine.target.tiles.begin(), machine.target.tiles.end(),
                             [&](const auto& a, const auto& b) { return cost(a) < cost(b); });
  const std::string name = "tile_" + std::string(NameOf(pairs_steps() ? Scalar::kBF16 : scalar)) +
                           "_" + std::to_string(rows()) + "x" + std::to_string(this->columns());
  function_ = machine.library.Named(
      name, [&] { return TileFunction(products_, {scalar, lanes_}, shape_); });
}

void Tile::NarrowRow(codegen::Kernel& kernel, const codegen::Memory& row, Dim depth) const {
  if (!pairs_steps()) return;
  const codegen::Memory narrow{.address = row.address, .scalar = Scalar::kBF16, .has_slack = true};
  kernel.VectorLoop(depth, lanes_,
                    [&](const codegen::Index& k) { kernel.Store(narrow, k, kernel.Load(row, k)); });
  kernel.Store(narrow, kernel.Size(depth), kernel.code().Float(0));
}

void Tile::NarrowPanel(codegen::Kernel& kernel, const codegen::Memory& panel, Dim depth) const {
  if (!pairs_steps()) return;
  kernel.Loop(Narrowed(depth), [&](const codegen::Index& pair) {
    kernel.VectorLoop(columns(), lanes_, [&](const codegen::Index& column) {
      const auto bits = [&](const codegen::Index& k) {
        const Expr exists = kernel.indices().InRange(k, kernel.Size(depth));
        const Expr element = kernel.Load(panel, k * columns() + column, exists);
        return Cast(codegen::ToStored(element, Scalar::kBF16), Scalar::kU32);
      };
      const Expr both = bits(pair * 2) | (bits(pair * 2 + 1) << 16);
      kernel.Store(panel, pair * columns() + column, Bitcast(both, Scalar::kF32));
    });
  });
}

// The rows are shared evenly, since a last tile of one or two rows would wait on its own sums.
void Tile::ForEachSlot(Expr rows, const std::function<void(const Slot&)>& body) const {
  const Expr tiles = Max(CeilDiv(rows, this->rows()), 1);
  const Expr fewest = rows / tiles;
  const Expr with_one_more = rows - fewest * tiles;
  rows.builder().For(tiles, [&](Expr tile) {
    body({.number = tile,
          .tiles = tiles,
          .first_row = tile * fewest + Min(tile, with_one_more),
          .rows = Select(tile < with_one_more, fewest + 1, fewest)});
  });
}

void Tile::Multiply(const Slot& slot, const Update& update) const {
  ir::Builder& code = slot.number.builder();
  const int64_t element_bytes = BytesOf(scalar_);
  const Expr ahead_step =
      CeilDiv(code.Int(update.ahead ? columns() * element_bytes : 0), slot.tiles);
  const Expr ahead = Advance(update.ahead.value_or(update.panel).address,
                             slot.number * (ahead_step * update.depth));
  code.Call({}, code.AddressOf(function_),
            {slot.rows, update.left.At(slot.first_row).address, update.left.stride * element_bytes,
             update.panel.address, update.depth, update.sums.At(slot.first_row).address,
             update.sums.stride * element_bytes, Cast(update.accumulates, Scalar::kI64), ahead,
             ahead_step});
}

// An odd number of cache lines, for four-byte elements.
Dim PaddedStride(Dim elements) { return CeilDiv(elements, 32) * 32 + 16; }

}  // namespace smelt::cpu
