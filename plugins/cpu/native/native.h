// Turns the kernel IR into a shared library, with LLVM and lld in this process.
#pragma once

#include <cstdint>
#include <string>

#include "plugins/codegen/ir/ir.h"
#include "plugins/cpu/target.h"

namespace smelt::cpu {

// The bytes of a library that exports a SmeltModule of the functions "plan" and "run".
// Throws if LLVM or the linker fails.
std::string BuildLibrary(const ir::Module& module, int64_t plan_words, const Target& target);

// Changes whenever the same IR may give another library.
std::string ToolchainVersion();

}  // namespace smelt::cpu
