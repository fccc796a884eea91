// The words in which kernels say that the model has stopped on its data.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "plugins/cuda/module/queue.h"

namespace smelt::cuda {

// Runs that return early share one set of words, and leave a copy of it where the host can see it
// without waiting.
class Faults {
 public:
  Faults(const Program& program, Queue& queue);

  void* words() const { return on_gpu_.memory.get(); }

  // Throws if a run that returned early is known to have raised one. With `waits` it finds out.
  void BeginRun(bool waits);
  // Waits for the queue, and throws if a kernel has raised one.
  void Check();
  void EndEarly();
  // Once the queue is empty.
  void Forget();

 private:
  // Null if there is none.
  const std::string* FirstSeen() const;

  const Program& program_;
  Queue& queue_;
  Growing on_gpu_;
  std::shared_ptr<void> pinned_;
  std::span<volatile int64_t> seen_;
  bool is_ahead_ = false;
};

}  // namespace smelt::cuda
