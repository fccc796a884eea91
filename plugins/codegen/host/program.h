// Writes a bundle's host program: the functions "plan" and "run" of its SmeltModule. They hold the
// shape arithmetic, the memory and the control flow, and leave each node's work to a backend.
#pragma once

#include <cstdint>
#include <functional>

#include "plugins/codegen/host/device.h"
#include "plugins/codegen/kernel/library.h"
#include "plugins/codegen/region.h"
#include "smelt/plugin/backend.h"

namespace smelt::codegen {

using Templates = std::function<Step(const Region&)>;

// What the host program may do to a backend's steps.
struct Schedule {
  bool in_place = false;      // Put a result in the memory of a Launch::overwritable operand.
  bool concat_views = false;  // Make tensors a View into the Concat that follows.
  bool side_by_side = false;  // Run independent steps as one parallel loop.
};

// Whether the host program computes the node itself.
bool RunsOnHost(Node node);

// Adds the functions to `library`, and gives `bundle` the weights, the steps and the figures.
// Returns SmeltModule.plan_words.
int64_t WriteProgram(Graph graph, const Templates& templates, const Schedule& schedule,
                     Device& device, Library& library, BundleWriter& bundle);

}  // namespace smelt::codegen
