#include "plugins/cpu/kernels/product.h"

#include <algorithm>
#include <optional>

#include "plugins/cpu/kernels/block_product.h"
#include "plugins/cpu/kernels/byte_weights.h"
#include "plugins/cpu/kernels/row_product.h"
#include "smelt/kit/products/matmul.h"

namespace smelt::cpu {
namespace {

using namespace kit;  // NOLINT(google-build-using-namespace)
using ir::Expr;

// The panels of one task, unless a single one is larger: they stay in the second-level cache, with
// those that are prefetched for the next.
constexpr int64_t kGroupBytes = 64 << 10;
constexpr int64_t kDeepGroup = 4;

// Weights that stream from memory are best read once, for many rows. Fewer than these stay cached,
// and then small blocks of rows do too.
constexpr int64_t kCachedWeightsBytes = 192 << 10;
constexpr int64_t kMostRows = 256;
constexpr int64_t kCachedRowsBytes = 64 << 10;

// A Loop finds these in a cache, where prefetching only competes with reading them.
constexpr int64_t kLoopedWeightsBytes = 2 << 20;

constexpr int64_t kFewestTasks = 8;
constexpr int64_t kMostShares = 8;

// Up to this many tiles of rows decode a panel each, rather than share a decoded copy.
constexpr int64_t kFewTiles = 4;
// Up to this many rows of floats multiply weights in blocks as those are decoded.
constexpr int64_t kFewRows = 4;

enum class Decoding { kInTile, kIntoScratch };

bool MultipliesBytes(const Operands& operands) {
  return PrimitiveOf(operands.product.producer()).quantization == Quantization::kBytes;
}

// Decoded blocks are not rounded to a lower precision again.
Tile TileFor(const Operands& operands, const Machine& machine) {
  const ir::Scalar scalar = ComputedScalar(operands.product);
  if (operands.block_right) return {machine, ExactMicrokernel(machine), scalar, operands.columns};
  if (!MultipliesBytes(operands)) return {machine, scalar, operands.columns};
  return {machine, ByteMicrokernel(machine, operands), scalar, operands.columns};
}

class ProductWriter {
 public:
  ProductWriter(const Region& region, const Operands& operands, const Layout& layout,
                const Machine& machine, const Tile& tile, Decoding decoding)
      : region_(region),
        operands_(operands),
        layout_(layout),
        tile_(tile),
        depth_(tile_.Narrowed(operands.depth)),
        encoding_(operands.constant_right && !tile_.narrows()
                      ? region.EncodingOf(operands.constant_right->constant)
                      : nullptr),
        decodes_into_scratch_(encoding_ != nullptr && decoding == Decoding::kIntoScratch),
        is_shallow_(depth_.is_constant() &&
                    DepthBytes() * tile_.columns() <= machine.target.cache_bytes / 4),
        order_(ChooseOrder(machine.target)),
        blocks_(operands.rows, MostRows()),
        groups_(CeilDiv(operands.columns, order_.columns * order_.group)) {
    if (MultipliesBytes(operands)) {
      bytes_.emplace(*operands.constant_right, tile.microkernel(), order_,
                     order_.columns * (is_shallow_ ? order_.group : 1));
    }
  }

  // The most rows for which to decode in the tile; 0 if there is nothing to decode.
  int64_t few_rows() const { return encoding_ != nullptr ? kFewTiles * tile_.rows() : 0; }

  void Write(Kernel& kernel, bool reads_down_columns) const {
    Elements elements(kernel, region_);
    IndexSpace& indices = kernel.indices();
    const Shape grid = {operands_.matrices, blocks_.count, groups_};
    kernel.ForEachShare(grid, kMostShares, [&](const Indices& position, Expr share, Expr shares) {
      Task task{.matrix = position[0], .group = position[2]};
      const Expr start = indices.Emit(position[1] * kernel.Size(blocks_.size));
      const Expr rows = Min(kernel.Emit(blocks_.size), kernel.Emit(operands_.rows) - start);
      task.first_row = FirstRowToCompute(kernel, region_, operands_, start + rows * share / shares);
      task.rows = start + rows * (share + 1) / shares - task.first_row;
      task.panels = kernel.code().Int(order_.group);
      if (const Dim all = CeilDiv(operands_.columns, order_.columns);
          !IsMultiple(all, order_.group)) {
        task.panels = Min(task.panels, indices.Emit(kernel.Size(all) - task.group * order_.group));
      }
      kernel.code().If(task.rows > 0, [&] {
        task.left = Left(elements, task);
        if (!operands_.block_right) task.right = Right(elements, task, reads_down_columns);
        is_shallow_ ? WriteShallow(elements, task) : WriteDeep(elements, task);
      });
    });
  }

 private:
  struct Task {
    Index matrix;
    Index group;
    Expr first_row;
    Expr rows;
    Expr panels;
    Tile::Rows left;
    Memory right;
  };

  int64_t DepthBytes() const { return TypicalCount(depth_) * BytesOf(tile_.scalar()); }

  // The left operand's may be a symbol, which a fact holds to this.
  int64_t ConstantDepth() const {
    if (!operands_.constant_right) return 0;
    return tile_.Narrowed(Dim(std::ssize(operands_.constant_right->row_offsets)))
        .constant()
        .value();
  }

  PanelOrder ChooseOrder(const Target& target) const {
    const Microkernel& microkernel = tile_.microkernel();
    PanelOrder order{.columns = tile_.columns(),
                     .group = 1,
                     .depth_block = target.depth_block,
                     .depth = ConstantDepth(),
                     .steps = microkernel.steps_in_word(),
                     .together = microkernel.steps_in_word() *
                                 (microkernel.multiplies_blocks ? microkernel.words : 1)};
    if (const std::optional<int64_t> depth = depth_.constant(); depth > 0) {
      order.depth_block =
          is_shallow_ ? *depth : Typical(Blocks(*depth, order.depth_block, 16).size);
    }
    if (!operands_.constant_right && !operands_.block_right) return order;
    const int64_t panels = ir::CeilDiv(operands_.columns.constant().value(), order.columns);
    const int64_t most = is_shallow_ ? kGroupBytes / (DepthBytes() * order.columns) : kDeepGroup;
    const int64_t least_groups = ir::CeilDiv(kFewestTasks, Typical(operands_.rows) / kMostRows + 1);
    for (int64_t group = 2; group <= std::min(most, panels / least_groups); ++group) {
      if ((ir::RoundUp(panels, group) - panels) * 200 <= panels) order.group = group;
    }
    return order;
  }

  int64_t MostRows() const {
    if (DepthBytes() * Typical(operands_.columns) > kCachedWeightsBytes) return kMostRows;
    const int64_t tiles =
        std::clamp<int64_t>(kCachedRowsBytes / DepthBytes() / tile_.rows(), 4, 16);
    return std::min(tiles * tile_.rows(), kMostRows);
  }

  std::optional<Memory> Ahead(const Memory& panel, Expr elements) const {
    const bool stays_cached = ClassOf(region_.node().graph().owner()) == Class::kLoop &&
                              DepthBytes() * Typical(operands_.columns) <= kLoopedWeightsBytes;
    return operands_.constant_right && !stays_cached ? std::optional(panel.At(elements))
                                                     : std::nullopt;
  }

  const Encoding* EncodingInTile() const { return decodes_into_scratch_ ? nullptr : encoding_; }

  // These many rows of panels, as the tile is to read them.
  Memory Decoded(Kernel& kernel, const Memory& panels, Expr rows, int64_t most_rows) const {
    if (!decodes_into_scratch_) return panels;
    const Memory decoded = kernel.Scratch(tile_.scalar(), most_rows * order_.columns);
    kernel.code().For(kernel.code().Int(0), rows, 1, most_rows, [&](Expr row) {
      for (int64_t column = 0; column < order_.columns; column += tile_.lanes()) {
        const Expr at = row * order_.columns + column;
        const Expr bits =
            kernel.code().Load({encoding_->bits, tile_.lanes()}, panels.At(at).address);
        kernel.code().Store(encoding_->decode(bits), decoded.At(at).address);
      }
    });
    return decoded;
  }

  // A panel's block stays cached while the rows pass.
  void WriteDeep(Elements& elements, const Task& task) const {
    Kernel& kernel = elements.kernel();
    const Memory all_sums =
        kernel.Scratch(tile_.scalar(), blocks_.size * order_.columns * order_.group);
    const Expr columns = kernel.code().Int(order_.columns);
    ForEachDepthBlock(kernel.Emit(depth_), order_.depth_block, [&](Expr k, Expr depth) {
      kernel.code().For(task.panels, [&](Expr number) {
        const Index start =
            (task.group * order_.group + kernel.indices().Below(number, order_.group)) *
            order_.columns;
        const Tile::Rows sums{all_sums.At(number * kernel.Emit(blocks_.size) * columns), columns};
        const Memory panel =
            operands_.block_right
                ? DecodeBlocks(kernel, tile_, *operands_.block_right, order_,
                               {kernel.indices().Emit(start), kernel.code().Int(1), 1, k, depth})
                : task.right.At((k * order_.group + number * depth) * columns);
        const Memory decoded = Decoded(kernel, panel, depth, order_.depth_block);
        tile_.ForEachSlot(task.rows, [&](const Tile::Slot& slot) {
          tile_.Multiply(slot, {.left = {task.left.first.At(k), task.left.stride},
                                .panel = decoded,
                                .sums = sums,
                                .depth = depth,
                                .accumulates = k > 0,
                                .ahead = Ahead(panel, depth * columns),
                                .encoding = EncodingInTile()});
          kernel.code().If(Equal(k + depth, kernel.Emit(depth_)),
                           [&] { Finish(elements, task, slot, sums, start, order_.columns); });
        });
      });
    });
  }

  // A tile's rows stay in the first-level cache while the panels pass, and long runs of each row
  // are finished at once.
  void WriteShallow(Elements& elements, const Task& task) const {
    Kernel& kernel = elements.kernel();
    const int64_t width = order_.columns * order_.group;
    const Memory tile_sums = kernel.Scratch(tile_.scalar(), PaddedStride(width) * tile_.rows());
    const Expr stride = kernel.Emit(PaddedStride(width));
    const Expr depth = kernel.Emit(depth_);
    const Memory panels =
        operands_.block_right
            ? DecodeBlocks(kernel, tile_, *operands_.block_right, order_,
                           {kernel.indices().Emit(task.group * width), task.panels, order_.group,
                            kernel.code().Int(0), depth})
            : task.right;
    const Memory decoded =
        Decoded(kernel, panels, task.panels * depth, order_.group * Typical(depth_));
    tile_.ForEachSlot(task.rows, [&](const Tile::Slot& slot) {
      const Tile::Rows sums{tile_sums.At(0 - slot.first_row * stride), stride};
      kernel.code().For(task.panels, [&](Expr number) {
        const Expr panel = number * depth * order_.columns;
        tile_.Multiply(slot, {.left = task.left,
                              .panel = decoded.At(panel),
                              .sums = {sums.first.At(number * order_.columns), stride},
                              .depth = depth,
                              .accumulates = kernel.code().Int(0),
                              .ahead = Ahead(panels.At(panel), depth * width),
                              .encoding = EncodingInTile()});
      });
      Finish(elements, task, slot, sums, task.group * width, width);
    });
  }

  Index Row(Kernel& kernel, const Task& task, Expr row_in_block) const {
    return kernel.indices().Below(task.first_row + row_in_block, kernel.Size(operands_.rows));
  }

  bool ReadsLeftInPlace() const {
    if (!operands_.dense_left) return false;
    if (!bytes_) return StoredScalar(operands_.dense_left) == tile_.scalar() && !tile_.narrows();
    return depth_ * order_.steps == operands_.depth && !tile_.microkernel().has_signed_left;
  }

  // Bytes past the depth may be any, since their weights are zero.
  void GatherRow(Elements& elements, const Index& matrix, const Index& row,
                 const Memory& to) const {
    Kernel& kernel = elements.kernel();
    operands_.GatherRow(
        elements, matrix, row,
        {.address = to.address, .scalar = bytes_ ? ir::Scalar::kU8 : to.scalar, .has_slack = true});
    tile_.NarrowRow(kernel, to, operands_.depth);
    if (!tile_.microkernel().has_signed_left) return;
    kernel.VectorLoop(depth_, tile_.lanes(), [&](const Index& word) {
      kernel.Store(to, word, kernel.Load(to, word) ^ 0x80808080);
    });
  }

  Tile::Rows Left(Elements& elements, const Task& task) const {
    Kernel& kernel = elements.kernel();
    const Expr matrix = kernel.indices().Emit(task.matrix * kernel.Size(operands_.rows));
    if (ReadsLeftInPlace()) {
      const Tile::Rows all{{kernel.Input(operands_.dense_left).address, tile_.scalar(), true},
                           kernel.Emit(depth_)};
      return {all.At(matrix + task.first_row), all.stride};
    }
    const Dim stride = PaddedStride(bytes_ ? depth_ : operands_.depth);
    const Tile::Rows rows{kernel.Scratch(tile_.scalar(), blocks_.size * stride),
                          kernel.Emit(stride)};
    kernel.Once(matrix + task.first_row, [&] {
      kernel.code().For(kernel.code().Int(0), task.rows, 1, Typical(blocks_.size), [&](Expr row) {
        GatherRow(elements, task.matrix, Row(kernel, task, row), rows.At(row));
      });
    });
    return rows;
  }

  Memory ConstantPanels(Kernel& kernel) const {
    if (bytes_) return bytes_->Panels(kernel);
    const ConstantMatrices& constant = *operands_.constant_right;
    Memory panels = kernel.Input(
        constant.constant,
        InPanels(constant, order_, tile_.narrows() ? tile_.microkernel().operands : encoding_));
    if (tile_.narrows()) panels.scalar = tile_.scalar();
    return panels;
  }

  // The task's group of panels.
  Memory Right(Elements& elements, const Task& task, bool reads_down_columns) const {
    Kernel& kernel = elements.kernel();
    if (operands_.constant_right) {
      const Index group = task.matrix * kernel.Size(groups_) + task.group;
      return ConstantPanels(kernel).At(
          kernel.indices().Emit(group * kernel.Size(depth_) * order_.group * order_.columns));
    }
    const Memory panel =
        kernel.Scratch(tile_.scalar(), RoundUp(operands_.depth, tile_.lanes()) * order_.columns);
    const auto element = [&](const Index& row, const Index& column) {
      return operands_.Right(elements, task.matrix, row, column);
    };
    WritePanel(kernel, tile_, {operands_.depth, operands_.columns, element, reads_down_columns},
               task.group, panel);
    return panel;
  }

  void Finish(Elements& elements, const Task& task, const Tile::Slot& slot, const Tile::Rows& sums,
              const Index& start, int64_t width) const {
    Kernel& kernel = elements.kernel();
    if (bytes_) {
      bytes_->Correct(kernel, kernel.indices().Emit(task.matrix), kernel.indices().Emit(start),
                      tile_, slot, task.left, sums);
    }
    kernel.code().For(
        slot.first_row, slot.first_row + slot.rows, 1, tile_.rows(), [&](Expr row_in_block) {
          const Index row = Row(kernel, task, row_in_block);
          const auto finish = [&](const Index& column) {
            const Expr sum = kernel.Load(sums.At(row_in_block), column - start);
            elements.Finish(operands_.product, operands_.Position(kernel, task.matrix, row, column),
                            sum, layout_);
          };
          ForEachVector(kernel, kernel.indices().Emit(start), width, finish);
        });
  }

  // The epilogue of bytes is one long chain for little other work, so it takes several vectors at
  // once. Those also pack into bytes better.
  void ForEachVector(Kernel& kernel, Expr start, int64_t width,
                     const Kernel::LoopBody& body) const {
    constexpr int kWithinReshapedRow = 16;
    int wide = bytes_ ? Kernel::WideLanes(width, tile_.lanes()) : tile_.lanes();
    if (!region_.NodesOf({Class::kReshape}).empty())
      wide = std::min(wide, std::max(kWithinReshapedRow, tile_.lanes()));
    if (wide == tile_.lanes())
      return kernel.VectorLoop(operands_.columns, wide, body, Kernel::Span{start, width});
    const Dim whole = FloorDiv(operands_.columns, wide) * wide;
    const auto wide_vectors = [&] {
      kernel.VectorLoop(whole, wide, body, Kernel::Span{start, width});
    };
    if (whole == operands_.columns) return wide_vectors();
    if (whole != 0) kernel.code().If(start < kernel.Emit(whole), wide_vectors);
    kernel.code().If(Both(start <= kernel.Emit(whole), start + width > kernel.Emit(whole)), [&] {
      kernel.VectorLoop(operands_.columns, tile_.lanes(), body,
                        Kernel::Span{kernel.Emit(whole), wide});
    });
  }

  const Region& region_;
  const Operands& operands_;
  const Layout& layout_;
  const Tile& tile_;
  Dim depth_;                 // Narrowed.
  const Encoding* encoding_;  // Of weights that have to be decoded.
  bool decodes_into_scratch_;
  bool is_shallow_;
  PanelOrder order_;
  Blocks blocks_;
  Dim groups_;
  std::optional<ByteWeights> bytes_;
};

}  // namespace

Blocks::Blocks(Dim extent, int64_t largest, int64_t unit)
    : size(Max(RoundUp(CeilDiv(extent, Max(CeilDiv(extent, largest), 1)), unit), 1)) {
  count = CeilDiv(extent, size);
}

Expr FirstRowToCompute(Kernel& kernel, const Region& region, const Operands& operands, Expr row) {
  const auto keeps_rows = [&](Node node) {
    return ClassOf(node) != Class::kTranspose || node.Precedes(operands.product.producer());
  };
  const bool may_skip =
      region.IsOnlyForCaller() && ClassOf(operands.product.producer()) == Class::kMatMul &&
      operands.matrices == 1 && operands.rows != 1 && region.result().dim(-1) == operands.columns &&
      std::ranges::all_of(region.nodes(), keeps_rows);
  if (!may_skip) return row;
  return Max(row, kernel.Emit(operands.rows) - kernel.RowsToRead(region.node().output()));
}

void ForEachDepthBlock(Expr depth, int64_t block, const std::function<void(Expr, Expr)>& body) {
  depth.builder().For(Like(depth, 0), Max(depth, 1), block, 1,
                      [&](Expr first) { body(first, Min(depth - first, block)); });
}

Step ProductStep(const Region& region, const std::vector<const Operands*>& readings,
                 const Layout& layout, const Machine& machine) {
  const Tile tile = TileFor(*readings[0], machine);
  const size_t directions = readings[0]->constant_right || readings[0]->block_right ? 1 : 2;
  const auto write = [&](Decoding decoding, size_t way, Kernel& kernel) {
    ProductWriter(region, *readings[way / directions], layout, machine, tile, decoding)
        .Write(kernel, way % directions == 1);
  };
  const Dim rows = readings[0]->rows;
  const int64_t few = ProductWriter(region, *readings[0], layout, machine, tile, {}).few_rows();
  const Decoding usual = Surely(LessEqual(rows, few)) ? Decoding::kInTile : Decoding::kIntoScratch;
  size_t way = 0;
  Step step{.flops = readings[0]->flops(), .layout = layout};
  step.launches.push_back(Cheapest(
      machine.target.vector_bytes, readings.size() * directions,
      [&](Kernel& kernel, size_t candidate) { write(usual, candidate, kernel); }, &way));
  // The variant reads the weights in the same order, so that there is one copy of them.
  if (few > 0 && usual != Decoding::kInTile && Typical(rows, [](Dim) { return 1; }) <= few) {
    Kernel kernel(machine.target.vector_bytes);
    write(Decoding::kInTile, way, kernel);
    step.variants.emplace_back(rows, few).launches.push_back(kernel.Finish().value());
  }
  return step;
}

Step MatMulStep(const Region& region, Node matmul, const Machine& machine) {
  const MatMulOperands operands(region, matmul, true);
  const Layout layout = RowMajor(region.result().rank());
  if (SuitsRowProduct(region, operands, machine)) {
    Step step{.kind = "matmul", .flops = operands.flops(), .layout = layout};
    step.launches.push_back(RowProductLaunch(region, operands, layout, machine));
    return step;
  }
  const bool streams =
      RoundsRows(operands) || (operands.block_right && Surely(LessEqual(operands.rows, kFewRows)));
  Step step = streams ? Step{.flops = operands.flops(), .layout = layout}
                      : ProductStep(region, {&operands}, layout, machine);
  if (operands.block_right && (streams || !operands.rows.is_constant())) {
    (streams ? step.launches : step.variants.emplace_back(operands.rows, kFewRows).launches)
        .push_back(BlockProductLaunch(region, operands, layout, machine));
  }
  step.kind = "matmul";
  return step;
}

}  // namespace smelt::cpu
