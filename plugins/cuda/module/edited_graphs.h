// Graphs for a sequence, whose sizes are never the same twice. Its runs launch the same kernels all
// the same, and most of them with the same arguments. So each row of launches is collected, and
// only what differs from the last time is changed in that row's graph.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "plugins/cuda/module/kernel_launch.h"
#include "plugins/cuda/module/owned.h"

namespace smelt::cuda {

class EditedGraphs {
 public:
  void BeginRun();
  void Add(KernelLaunch launch) { row_.push_back(std::move(launch)); }
  // Queues what has been added: as a graph if it has been seen before, or else one by one.
  void Flush(CUstream stream);

  // Empty unless a graph has failed, after which none is used.
  const std::string& failure() const { return failure_; }

 private:
  struct Kept {
    std::vector<KernelLaunch> launches;
    Owned<CUgraph> graph;  // Whose nodes name those of `ready`.
    std::vector<CUgraphNode> nodes;
    Owned<CUgraphExec> ready;
  };

  static void Build(const std::vector<KernelLaunch>& row, Kept& kept);
  static void Edit(const std::vector<KernelLaunch>& row, const Kept& kept);
  bool TryAsGraph(std::vector<KernelLaunch>& row, CUstream stream);

  std::vector<KernelLaunch> row_;
  size_t rows_in_run_ = 0;
  std::map<std::pair<size_t, std::vector<CUfunction>>, Kept> kept_;  // By place, and kernels.
  std::string failure_;
};

}  // namespace smelt::cuda
