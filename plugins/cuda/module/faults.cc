#include "plugins/cuda/module/faults.h"

namespace smelt::cuda {

Faults::Faults(const Program& program, Queue& queue) : program_(program), queue_(queue) {
  const Driver& driver = Driver::Get();
  const size_t count = program.description().faults.size();
  queue.Reserve(on_gpu_, static_cast<int64_t>(count * sizeof(int64_t)));
  if (count == 0) return;
  void* memory = nullptr;
  driver.cuMemAllocHost(&memory, on_gpu_.bytes);
  pinned_.reset(memory, driver.cuMemFreeHost.unchecked);
  seen_ = {static_cast<volatile int64_t*>(memory), count};
  Forget();
}

const std::string* Faults::FirstSeen() const {
  for (size_t slot = 0; slot < seen_.size(); ++slot) {
    if (const int64_t fault = seen_[slot]) return &program_.description().faults[slot].at(fault);
  }
  return nullptr;
}

void Faults::BeginRun(bool waits) {
  if (seen_.empty()) return;
  if (is_ahead_ && waits) queue_.Finish();
  if (const std::string* message = FirstSeen())
    throw std::runtime_error("in an earlier run, which returned early, " + *message);
  if (!is_ahead_)
    Driver::Get().cuMemsetD8Async(Address(words()), 0, on_gpu_.bytes, queue_.stream());
}

void Faults::Check() {
  queue_.Copy(pinned_.get(), words(), on_gpu_.bytes);
  queue_.Finish();
  is_ahead_ = false;
  if (const std::string* message = FirstSeen()) throw std::runtime_error(*message);
}

void Faults::EndEarly() {
  queue_.Copy(pinned_.get(), words(), on_gpu_.bytes);
  is_ahead_ = true;
}

void Faults::Forget() {
  for (volatile int64_t& word : seen_) word = 0;
  is_ahead_ = false;
}

}  // namespace smelt::cuda
