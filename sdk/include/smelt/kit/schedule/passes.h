// The passes over a schedule, in their order. Each returns how many changes it made.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "smelt/kit/schedule/schedule.h"

namespace smelt::kit {

// How a backend computes a region.
using Templates = std::function<Step(const Region&)>;
// Takes a launch's kernel, and returns the name to call it by.
using KernelSink = std::function<std::string(const std::string& kind, Launch& launch)>;

int64_t TieWeights(Schedule& schedule);
int64_t FindState(Schedule& schedule);
int64_t FindConcatViews(Schedule& schedule);
int64_t ChooseLayouts(Schedule& schedule);
int64_t WriteKernels(Schedule& schedule, const Templates& templates, const KernelSink& keep,
                     bool may_alias);
int64_t PutSideBySide(Schedule& schedule);
int64_t OverwriteOperands(Schedule& schedule);
int64_t AssignBuffers(Schedule& schedule);

// For WriteKernels, which has settled the layouts before it. True if the step needs no kernel.
bool AliasIfReshape(const Command& command, Schedule& schedule);
// True if it needs no first launch.
bool AliasIfUpdate(const Command& command, Schedule& schedule);

}  // namespace smelt::kit
