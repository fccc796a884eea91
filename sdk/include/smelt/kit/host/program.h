// Schedules a graph, and writes the bundle's host program: the functions "plan" and "run" of its
// SmeltModule. They hold the shape arithmetic, the memory and the control flow, and leave each
// step's work to a backend.
#pragma once

#include <cstdint>
#include <vector>

#include "smelt/kit/host/device.h"
#include "smelt/kit/kernel/library.h"
#include "smelt/kit/native.h"
#include "smelt/kit/schedule/passes.h"
#include "smelt/plugin/backend.h"

namespace smelt::kit {

// What a schedule can do without.
struct ScheduleOptions {
  bool state = false;
  bool concat_views = false;
  bool side_by_side = false;
  bool in_place = false;
  bool narrow_weights = false;  // Keeps f32 constants in an encoding that holds them exactly.
  bool tied_weights = true;     // For a backend that keeps BlockWeights in their strips.
};

// For Backend::passes.
std::vector<const char*> SchedulePasses();

// Adds the functions to `library`, and gives `bundle` the weights, the steps and the figures.
// Returns SmeltModule.plan_words.
int64_t WriteProgram(Graph graph, const Templates& templates, const ScheduleOptions& options,
                     Device& device, Library& library, BundleWriter& bundle);

// Of the kernels that operators bring, for a backend that fuses "kernels" to link.
std::vector<native::Object> KernelObjects(Graph graph);

}  // namespace smelt::kit
