#include "plugins/cuda/module/replay.h"

#include <utility>

namespace smelt::cuda {

void Replay::AddKernel(const KernelLaunch& kernel) {
  Try([&](const Driver& driver) {
    if (!open_) open_ = Make(driver.cuGraphCreate, driver.cuGraphDestroy, 0);
    last_ = kernel.AddTo(open_.get(), last_);
  });
}

void Replay::AddCall(std::function<void()> call) {
  Close();
  parts_.push_back(std::move(call));
}

void Replay::AddGraph(CUgraph graph) {
  Try([&](const Driver& driver) {
    const Owned<CUgraphExec> ready =
        Make(driver.cuGraphInstantiate, driver.cuGraphExecDestroy, graph, 0);
    parts_.emplace_back(
        [ready, stream = stream_] { Driver::Get().cuGraphLaunch(ready.get(), stream); });
  });
}

void Replay::Close() {
  last_ = nullptr;
  if (const Owned<CUgraph> graph = std::exchange(open_, nullptr)) AddGraph(graph.get());
}

void Replay::Run() const {
  for (const std::function<void()>& part : parts_) part();
}

void Replay::Try(const std::function<void(const Driver&)>& body) {
  try {
    if (failure_.empty()) body(Driver::Get());
  } catch (const std::runtime_error& error) {
    failure_ = error.what();
  }
}

}  // namespace smelt::cuda
