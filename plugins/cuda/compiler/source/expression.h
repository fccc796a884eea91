// The CUDA C++ for instructions that only compute a value. Within a vector, `i` is the lane.
#pragma once

#include <string>

#include "smelt/kit/ir/ir.h"

namespace smelt::cuda {

// How many of the lanes each thread has.
int LanesInThread(ir::Type type);
std::string TypeName(ir::Type type);

// These refer to a result that has been computed: to one lane of it, and to all.
std::string Lane(const ir::Instruction& value);
std::string Whole(const ir::Instruction& value);

// Constants and their like are written where they are used.
bool IsWrittenInPlace(const ir::Instruction& value);

// Computes one lane. An intrinsic is a function of the prelude, on operands with one lane for each
// thread, and gives all of a thread's lanes.
std::string Expression(const ir::Instruction& instruction);

}  // namespace smelt::cuda
