// Which nodes the shared code can compute, for a backend's `keeps_whole`, `supports` and templates.
#pragma once

#include "plugins/codegen/kernel/launch.h"
#include "plugins/codegen/region.h"
#include "smelt/plugin/context.h"
#include "smelt/plugin/registry.h"

namespace smelt::codegen {

// KeepsWhole reads this option, so the backend must list it.
Option ExpandOption();
bool KeepsWhole(Node node, const Context& context);
Outcome Supports(Node node, const Context& context);

// For a region that has no MatMul and no Conv.
Step StepWithoutProducts(const Region& region, ir::Vectors vectors);

}  // namespace smelt::codegen
