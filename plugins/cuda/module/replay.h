// The work of one run, to be queued again: CUDA graphs, and calls between them.
//
// Its graphs are built node by node. While a stream is captured instead, CUDA fails every other
// thread that waits for the whole GPU.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "plugins/cuda/module/kernel_launch.h"
#include "plugins/cuda/module/owned.h"

namespace smelt::cuda {

class Replay {
 public:
  explicit Replay(CUstream stream) : stream_(stream) {}

  // Each comes after all that was added before. They throw nothing, since a run is under way.
  void AddKernel(const KernelLaunch& kernel);
  void AddCall(std::function<void()> call);
  void AddGraph(CUgraph graph);
  void Close();

  // Empty if it is whole.
  const std::string& failure() const { return failure_; }
  void Run() const;

 private:
  void Try(const std::function<void(const Driver&)>& body);

  CUstream stream_;
  Owned<CUgraph> open_;
  CUgraphNode last_ = nullptr;
  std::vector<std::function<void()>> parts_;
  std::string failure_;
};

}  // namespace smelt::cuda
