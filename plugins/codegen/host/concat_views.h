// Finds the operands of a Concat that can be computed straight into its result:
//
//   a = Conv(x)   b = Conv(y)   c = Concat(a, b)   =>   c[:, :m] = Conv(x)   c[:, m:] = Conv(y)
#pragma once

#include <unordered_map>
#include <vector>

#include "plugins/codegen/host/plan.h"
#include "plugins/codegen/region.h"

namespace smelt::codegen {

// `dead` are the values whose last use `node` is. Any other would keep the whole result alive.
std::unordered_map<Value, View> ViewsIntoConcat(Node node, const std::vector<Value>& dead,
                                                const Plan& plan);

}  // namespace smelt::codegen
