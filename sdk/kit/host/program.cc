#include "smelt/kit/host/program.h"

#include <string_view>
#include <utility>

#include "sdk/kit/host/run.h"
#include "smelt/kit/host/plan.h"

namespace smelt::kit {
namespace {

Schedule MakeSchedule(Graph graph, const Templates& templates, const ScheduleOptions& options,
                      Device& device, Weights& weights, BundleWriter& bundle) {
  Schedule schedule(graph);
  schedule.storage.narrows_weights = options.narrow_weights;
  const auto run = [&](std::string_view name, bool is_on, const auto& pass) {
    if (!is_on) return bundle.SkipPass(name, "turned off by the level, the backend or its option");
    bundle.RunPass(name, [&] { return pass(schedule); }, [&] { return Print(schedule); });
  };
  // A template may have read a folded constant, which takes memory until it is written.
  const KernelSink keep = [&](const std::string& kind, Launch& launch) {
    for (const Argument& argument : launch.arguments) {
      if (argument.value.is_constant()) weights.OffsetOf(argument.value, argument.packing);
    }
    return device.AddKernel(kind, std::move(launch.kernel));
  };
  run("tied-weights", options.tied_weights, TieWeights);
  run("state", options.state, FindState);
  run("concat-views", options.concat_views, FindConcatViews);
  run("layouts", true, ChooseLayouts);
  run("kernels", true,
      [&](Schedule& own) { return WriteKernels(own, templates, keep, options.in_place); });
  run("side-by-side", options.side_by_side, PutSideBySide);
  run("in-place", options.in_place, OverwriteOperands);
  run("buffers", true, AssignBuffers);
  Verify(schedule);
  return schedule;
}

}  // namespace

std::vector<const char*> SchedulePasses() {
  return {"tied-weights", "state",        "concat-views", "layouts",
          "kernels",      "side-by-side", "in-place",     "buffers"};
}

int64_t WriteProgram(Graph graph, const Templates& templates, const ScheduleOptions& options,
                     Device& device, Library& library, BundleWriter& bundle) {
  Weights weights(bundle);
  const Schedule schedule = MakeSchedule(graph, templates, options, device, weights, bundle);
  Plan plan(graph);
  Run run(schedule, plan, device, weights, bundle);
  library.AddAs(run.Write(), "run");
  library.AddAs(plan.Finish(schedule.arena), "plan");
  bundle.SetFigure("kernels", run.kernels());
  bundle.SetFigure("arena_bytes", schedule.arena.typical_bytes);
  bundle.SetFigure("weights_bytes", weights.size());
  for (const auto& [kind, count] : run.steps_by_kind()) bundle.SetFigure("steps_" + kind, count);
  return plan.words();
}

std::vector<native::Object> KernelObjects(Graph graph) {
  std::vector<native::Object> objects;
  for (Node node : graph.nodes()) {
    if (const SmeltKernel* kernel = node.kernel()) {
      objects.push_back(
          {{static_cast<const char*>(kernel->object), kernel->object_bytes}, kernel->symbol});
    }
    if (node.Is("smelt.Region")) continue;
    for (Graph body : node.bodies())
      std::ranges::copy(KernelObjects(body), std::back_inserter(objects));
  }
  return objects;
}

}  // namespace smelt::kit
