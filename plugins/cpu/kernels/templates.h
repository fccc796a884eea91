// The loop nests of the CPU backend, for the regions that have a matrix product.
#pragma once

#include "plugins/codegen/kernel/launch.h"
#include "plugins/codegen/kernel/library.h"
#include "plugins/codegen/region.h"
#include "plugins/cpu/target.h"

namespace smelt::cpu {

using codegen::Region;
using codegen::Step;

enum class Products {
  kExact,
  kBF16,          // Operands in f32 are rounded to bf16, and summed in f32.
  kEmulatedBF16,  // The same without the processor's instruction, for testing.
};

// What every template writes for, and into.
struct Machine {
  const Target& target;
  codegen::Library& library;
  bool uses_winograd;
  bool skips_hidden_keys;
  Products products;
};

Step MatMulStep(const Region& region, Node matmul, const Machine& machine);
Step ConvStep(const Region& region, Node conv, const Machine& machine);
Step DepthwiseStep(const Region& region, Node conv, const Machine& machine);
Step AttentionStep(const Region& region, Node scores, Node mix, const Machine& machine);

bool SuitsWinograd(Node conv);
codegen::Launch WinogradLaunch(const Region& region, Node conv, const codegen::Layout& layout,
                               const Machine& machine);

}  // namespace smelt::cpu
