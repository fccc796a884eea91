// A product that is all about reading its weights, as in decoding: a warp for each element of the
// result, with its lanes along the depth.

#include "plugins/cuda/compiler/kernels/templates.h"
#include "plugins/cuda/compiler/source/source.h"

namespace smelt::cuda {

using namespace kit;  // NOLINT(google-build-using-namespace)
using ir::Expr;

Launch FewRowsLaunch(const Region& region, const Operands& operands) {
  Kernel kernel(kWarp);
  Elements elements(kernel, region);
  const ir::Scalar scalar = ComputedScalar(operands.product);
  // A thread reads 16 bytes of floats at a time, or a word of codes.
  const bool is_narrow = operands.block_right ? operands.block_right->codes_in_word() > 4
                                              : BytesOf(operands.product.element_type()) < 4;
  const int lanes = is_narrow ? kLanesOfRuns : kernel.LanesOf(scalar);
  // A column's rows are neighbours, so that the cache has its weights for all but the first.
  kernel.ForEachTask(
      {operands.matrices, operands.columns, operands.rows}, [&](const Indices& task) {
        const Index &matrix = task[0], &column = task[1], &row = task[2];
        const ir::Variable sums(kernel.code().Int(0, {scalar, lanes}));
        kernel.VectorLoop(operands.depth, lanes, [&](const Index& step) {
          const Expr before = sums.Get();
          const Expr after = MulAdd(operands.Left(elements, matrix, row, step),
                                    operands.Right(elements, matrix, step, column), before);
          sums.Set(kernel.tail_mask().present() ? Select(kernel.tail_mask(), after, before)
                                                : after);
        });
        elements.Finish(operands.product, operands.Position(kernel, matrix, row, column),
                        ReduceLanes(sums.Get(), kWarp, [](Expr a, Expr b) { return a + b; }),
                        RowMajor(region.result().rank()));
      });
  return kernel.Finish().value();
}

void AddFewRowsVariant(const Region& region, const Operands& operands, Step& step) {
  if (Surely(Less(kFewRows, operands.rows))) return;
  Variant& variant = step.variants.emplace_back(Variant{.size = operands.rows, .most = kFewRows});
  variant.launches.push_back(FewRowsLaunch(region, operands));
}

}  // namespace smelt::cuda
