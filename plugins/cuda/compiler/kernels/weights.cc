#include "plugins/cuda/compiler/kernels/weights.h"

#include "smelt/kit/host/weights.h"

namespace smelt::cuda {

using namespace kit;  // NOLINT(google-build-using-namespace)
using ir::Expr;
using ir::Scalar;

TurnedWeights::TurnedWeights(const Region& region, Node matmul)
    : MatMulOperands(region, matmul, true), weights_(matmul.input(1)) {
  constant_right.reset();
}

Packing TurnedWeights::packing() { return InLayout({1, 0}); }

Expr TurnedWeights::Right(Elements& elements, const Index&, const Index& row,
                          const Index& column) const {
  Kernel& kernel = elements.kernel();
  return kernel.Load(kernel.Input(weights_, packing()), column * kernel.Size(depth) + row);
}

bool CodedWeights::AreIn(Node product) {
  return PrimitiveOf(product).quantization == Quantization::kBlocks;
}

Expr CodedWeights::Right(Elements& elements, const Index&, const Index& row,
                         const Index& column) const {
  Kernel& kernel = elements.kernel();
  IndexSpace& indices = kernel.indices();
  const BlockWeights& blocks = *block_right;
  const auto [word, place] = indices.Divide(row, blocks.codes_in_word());
  const Index block =
      column * blocks.blocks() + indices.Divide(word, blocks.words_in_block()).first;
  const Memory words = {kernel.Input(node_.input(1)).address, Scalar::kU32, /*is_read_only=*/true};
  const Expr codes =
      kernel.Load(words, column * (blocks.blocks() * blocks.words_in_block()) + word);
  const Expr code = (codes >> Cast(indices.Emit(place * blocks.bits()), Scalar::kU32)) &
                    ((1 << blocks.bits()) - 1);
  const auto of_block = [&](Value constant) {
    return Cast(kernel.Load(kernel.Input(constant), block), Scalar::kF32);
  };
  const Expr zero =
      blocks.has_zeros() ? of_block(node_.input(3)) : kernel.code().Float(1 << (blocks.bits() - 1));
  return (Cast(code, Scalar::kF32) - zero) * of_block(node_.input(2));
}

}  // namespace smelt::cuda
