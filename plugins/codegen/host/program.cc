#include "plugins/codegen/host/program.h"

#include "plugins/codegen/host/plan.h"
#include "plugins/codegen/host/run.h"

namespace smelt::codegen {

bool RunsOnHost(Node node) {
  return node.part() || node.IsAny({"smelt.Dims", "smelt.ReadDims", "smelt.Entropy", "If", "Loop"});
}

int64_t WriteProgram(Graph graph, const Templates& templates, const Schedule& schedule,
                     Device& device, Library& library, BundleWriter& bundle) {
  Plan plan(graph);
  Run run(plan, templates, schedule, device, bundle);
  library.AddAs(run.Write(graph), "run");
  library.AddAs(plan.Finish(), "plan");
  bundle.SetFigure("kernels", run.kernels());
  bundle.SetFigure("arena_bytes", plan.typical_arena_bytes());
  bundle.SetFigure("weights_bytes", run.weights_bytes());
  for (const auto& [kind, count] : run.steps_by_kind()) bundle.SetFigure("steps_" + kind, count);
  return plan.words();
}

}  // namespace smelt::codegen
