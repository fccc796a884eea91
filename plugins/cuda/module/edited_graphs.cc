#include "plugins/cuda/module/edited_graphs.h"

namespace smelt::cuda {
namespace {

// Launching a graph costs about as much as launching two kernels.
constexpr size_t kShortestRow = 3;
constexpr size_t kMostRows = 2048;

}  // namespace

void EditedGraphs::BeginRun() {
  row_.clear();
  rows_in_run_ = 0;
  if (kept_.size() >= kMostRows) kept_.clear();
}

void EditedGraphs::Flush(CUstream stream) {
  std::vector<KernelLaunch> row = std::exchange(row_, {});
  if (row.size() >= kShortestRow && failure_.empty() && kept_.size() < kMostRows &&
      TryAsGraph(row, stream)) {
    return;
  }
  for (const KernelLaunch& launch : row) launch.Run(stream);
}

bool EditedGraphs::TryAsGraph(std::vector<KernelLaunch>& row, CUstream stream) {
  std::vector<CUfunction> kernels;
  kernels.reserve(row.size());
  for (const KernelLaunch& launch : row) kernels.push_back(launch.function);
  const auto [entry, is_new] = kept_.try_emplace({rows_in_run_++, std::move(kernels)});
  if (is_new) return false;
  Kept& kept = entry->second;
  try {
    kept.ready ? Edit(row, kept) : Build(row, kept);
    Driver::Get().cuGraphLaunch(kept.ready.get(), stream);
  } catch (const std::runtime_error& error) {
    failure_ = error.what();
    return false;
  }
  kept.launches = std::move(row);
  return true;
}

void EditedGraphs::Build(const std::vector<KernelLaunch>& row, Kept& kept) {
  const Driver& driver = Driver::Get();
  kept.graph = Make(driver.cuGraphCreate, driver.cuGraphDestroy, 0);
  for (const KernelLaunch& launch : row) {
    kept.nodes.push_back(
        launch.AddTo(kept.graph.get(), kept.nodes.empty() ? nullptr : kept.nodes.back()));
  }
  kept.ready = Make(driver.cuGraphInstantiate, driver.cuGraphExecDestroy, kept.graph.get(), 0);
}

void EditedGraphs::Edit(const std::vector<KernelLaunch>& row, const Kept& kept) {
  for (size_t i = 0; i < row.size(); ++i) {
    if (row[i] == kept.launches[i]) continue;
    row[i].AsNode([&](const CUDA_KERNEL_NODE_PARAMS& node) {
      Driver::Get().cuGraphExecKernelNodeSetParams(kept.ready.get(), kept.nodes[i], &node);
    });
  }
}

}  // namespace smelt::cuda
