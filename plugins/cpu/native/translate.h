// Kernel IR to LLVM IR.
#pragma once

#include "plugins/codegen/ir/ir.h"

namespace llvm {
class Module;
}

namespace smelt::cpu {

// Adds each function to `out`, under its name and with internal linkage.
void Translate(const ir::Module& module, int vector_bytes, llvm::Module& out);

}  // namespace smelt::cpu
