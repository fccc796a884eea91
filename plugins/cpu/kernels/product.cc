#include "plugins/cpu/kernels/product.h"

#include <algorithm>

namespace smelt::cpu {
namespace {

using namespace codegen;  // NOLINT(google-build-using-namespace)
using ir::Expr;

// A block's rows should stay in the second-level cache while the panels pass.
constexpr int64_t kLeftBytes = 256 << 10;
constexpr int64_t kCachedWeightsBytes = 192 << 10;

class ProductWriter {
 public:
  ProductWriter(const Region& region, const Operands& operands, const Layout& layout,
                const Machine& machine)
      : region_(region),
        operands_(operands),
        layout_(layout),
        tile_(machine, ComputedScalar(operands.product), operands.columns),
        order_(ChooseOrder(machine.target)),
        blocks_(operands.rows, MostRows()),
        groups_(CeilDiv(operands.columns, order_.columns * order_.group)) {}

  void Write(Kernel& kernel, bool reads_down_columns) const {
    Elements elements(kernel, region_);
    IndexSpace& indices = kernel.indices();
    const Memory sums =
        kernel.Scratch(tile_.scalar(), blocks_.size * order_.columns * order_.group);
    kernel.ForEachTask({operands_.matrices, blocks_.count, groups_}, [&](const Indices& task) {
      const Expr first_row = indices.Emit(task[1] * kernel.Size(blocks_.size));
      const Task at{
          .matrix = task[0],
          .block = task[1],
          .group = task[2],
          .first_row = first_row,
          .rows = Min(kernel.Emit(blocks_.size), kernel.Emit(operands_.rows) - first_row)};
      const Tile::Rows left = Left(elements, at);
      const Memory right = Right(elements, at, reads_down_columns);
      const Expr columns = kernel.code().Int(order_.columns);
      const Dim all_panels = CeilDiv(operands_.columns, order_.columns);
      Expr panels = kernel.code().Int(order_.group);
      if (!IsMultiple(all_panels, order_.group)) {
        panels = Min(panels, indices.Emit(kernel.Size(all_panels) - at.group * order_.group));
      }
      ForEachDepthBlock(kernel, operands_.depth, order_.depth_block, [&](Expr k, Expr depth) {
        kernel.code().For(panels, [&](Expr number) {
          const Index panel = at.group * order_.group + indices.Below(number, order_.group);
          const Tile::Rows panel_sums{sums.At(number * kernel.Emit(blocks_.size) * columns),
                                      columns};
          const Tile::Block block{.left = {left.first.At(k), left.stride},
                                  .panel = right.At((k * order_.group + number * depth) * columns),
                                  .sums = panel_sums,
                                  .rows = at.rows,
                                  .depth = depth,
                                  .accumulates = k > 0,
                                  .prefetches = operands_.constant_right.has_value()};
          tile_.Multiply(kernel.code(), block, [&](Expr first, Expr count) {
            kernel.code().If(Equal(k + depth, kernel.Emit(operands_.depth)),
                             [&] { FinishTile(elements, at, panel, panel_sums, first, count); });
          });
        });
      });
    });
  }

 private:
  struct Task {
    Index matrix;
    Index block;
    Index group;
    Expr first_row;
    Expr rows;
  };

  int64_t DepthBytes() const {
    return std::max<int64_t>(1, Typical(operands_.depth)) * BytesOf(tile_.scalar());
  }

  PanelOrder ChooseOrder(const Target& target) const {
    PanelOrder order{.columns = tile_.columns(), .group = 1, .depth_block = target.depth_block};
    if (const std::optional<int64_t> depth = operands_.depth.constant(); depth > 0) {
      order.depth_block = Blocks(*depth, target.depth_block, 16).size.constant().value();
    }
    // Rows that are too long to stay in the cache are used for several panels, a block at a time.
    if (operands_.constant_right && DepthBytes() * 128 > kLeftBytes) {
      const int64_t panels = ir::CeilDiv(operands_.constant_right->columns, order.columns);
      for (int64_t group : {2, 3, 4}) {
        const int64_t waste = ir::RoundUp(panels, group) - panels;
        if (waste * 200 <= panels && panels / group >= 8) order.group = group;
      }
    }
    return order;
  }

  // Weights that stream from memory are best read once; those that stay cached leave the cache's
  // room to the rows.
  int64_t MostRows() const {
    if (DepthBytes() * Typical(operands_.columns) > kCachedWeightsBytes) return 256;
    return std::clamp<int64_t>(kLeftBytes / 4 / DepthBytes() / tile_.rows(), 4, 16) * tile_.rows();
  }

  Index Row(Kernel& kernel, const Task& task, Expr row_in_block) const {
    return kernel.indices().Below(task.first_row + row_in_block, kernel.Size(operands_.rows));
  }

  Tile::Rows Left(Elements& elements, const Task& task) const {
    Kernel& kernel = elements.kernel();
    if (operands_.dense_left && StoredScalar(operands_.dense_left) == tile_.scalar() &&
        getenv("PACK") == nullptr) {
      const Tile::Rows all{kernel.Input(operands_.dense_left), kernel.Emit(operands_.depth)};
      const Expr matrix = kernel.indices().Emit(task.matrix * kernel.Size(operands_.rows));
      return {all.At(matrix + task.first_row), all.stride};
    }
    const Dim stride = PaddedStride(operands_.depth);
    const Tile::Rows rows{kernel.Scratch(tile_.scalar(), blocks_.size * stride),
                          kernel.Emit(stride)};
    kernel.Once(kernel.indices().Emit(task.matrix * kernel.Size(blocks_.count) + task.block), [&] {
      kernel.code().For(task.rows, [&](Expr row) {
        operands_.GatherRow(elements, task.matrix, Row(kernel, task, row), rows.At(row));
      });
    });
    return rows;
  }

  // The task's group of panels.
  Memory Right(Elements& elements, const Task& task, bool reads_down_columns) const {
    Kernel& kernel = elements.kernel();
    if (const std::optional<ConstantMatrices>& constant = operands_.constant_right) {
      Memory panels = kernel.Input(constant->constant, InPanels(*constant, order_));
      panels.scalar = tile_.scalar();
      const Index group = task.matrix * kernel.Size(groups_) + task.group;
      return panels.At(kernel.indices().Emit(group * kernel.Size(operands_.depth) * order_.group *
                                             order_.columns));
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

  void FinishTile(Elements& elements, const Task& task, const Index& panel, const Tile::Rows& sums,
                  Expr first, Expr count) const {
    Kernel& kernel = elements.kernel();
    const Index start = panel * order_.columns;
    kernel.code().For(first, first + count, 1, tile_.rows(), [&](Expr row_in_block) {
      const Index row = Row(kernel, task, row_in_block);
      const auto finish = [&](const Index& column) {
        const Expr sum = kernel.Load(sums.At(row_in_block), column - start);
        elements.Finish(operands_.product, operands_.Position(kernel, task.matrix, row, column),
                        sum, layout_);
      };
      kernel.VectorLoop(operands_.columns, tile_.lanes(), finish,
                        Kernel::Part{kernel.indices().Emit(start), order_.columns});
    });
  }

  const Region& region_;
  const Operands& operands_;
  const Layout& layout_;
  Tile tile_;
  PanelOrder order_;
  Blocks blocks_;
  Dim groups_;
};

}  // namespace

Blocks::Blocks(Dim extent, int64_t largest, int64_t unit)
    : size(Max(RoundUp(CeilDiv(extent, Max(CeilDiv(extent, largest), 1)), unit), 1)) {
  count = CeilDiv(extent, size);
}

void ForEachDepthBlock(Kernel& kernel, Dim depth, int64_t block,
                       const std::function<void(Expr, Expr)>& body) {
  const Expr end = kernel.Emit(depth);
  kernel.code().For(kernel.code().Int(0), Max(end, 1), block, 1,
                    [&](Expr first) { body(first, Min(end - first, block)); });
}

Step ProductStep(const Region& region, const Operands& operands, const Layout& layout,
                 const Machine& machine) {
  const ProductWriter writer(region, operands, layout, machine);
  Step step{.flops = operands.flops(), .layout = layout};
  step.launches.push_back(
      Cheapest(machine.target.vector_bytes, operands.constant_right ? 1 : 2,
               [&](Kernel& kernel, size_t way) { writer.Write(kernel, way == 1); }));
  return step;
}

}  // namespace smelt::cpu
