#include "plugins/cuda/module/queue.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace smelt::cuda {
namespace {

// Warps loop over their tasks, so a grid need only be large enough to even out the last wave.
constexpr int64_t kBlocksForEachMultiprocessor = 128;
constexpr int64_t kMostGlobalScratchBytes = 256 << 20;
constexpr int64_t kMostBytesAhead = 64 << 20;

// Sets a pointer for as long as it lives.
template <typename T>
class Pointing {
 public:
  Pointing(T*& pointer, T& target) : pointer_(pointer) { pointer_ = &target; }
  Pointing(const Pointing&) = delete;
  ~Pointing() { pointer_ = nullptr; }

 private:
  T*& pointer_;
};

}  // namespace

Queue::Queue(const Program& program)
    : program_(program),
      stream_(Make(driver_.cuStreamCreate, driver_.cuStreamDestroy, CU_STREAM_NON_BLOCKING)),
      event_(Make(driver_.cuEventCreate, driver_.cuEventDestroy, CU_EVENT_DISABLE_TIMING)) {
  for (const std::string& name : program.description().routines) {
    const RoutineSetting setting{stream(), Reserve(workspace_, kWorkspaceBytes),
                                 program.description().precision};
    routines_[name] = (name == MatMulCall::kName ? MakeMatMul : MakeConvolution)(setting);
  }
}

void* Queue::Reserve(Growing& buffer, int64_t bytes) {
  if (bytes > buffer.bytes) {
    ++growths_;
    if (grows_ahead_) bytes += std::min(bytes, kMostBytesAhead);
    Finish();
    buffer = {};  // First, so that the two are never held together.
    buffer = {AllocateOnGpu(bytes), bytes};
  }
  return buffer.memory.get();
}

void Queue::Order(CUstream first, CUstream second) const {
  driver_.cuEventRecord(event_.get(), first);
  driver_.cuStreamWaitEvent(second, event_.get(), 0);
}

void Queue::Flush() {
  if (collecting_ != nullptr) collecting_->Flush(stream());
}

void Queue::Finish() {
  Flush();
  driver_.cuStreamSynchronize(stream());
}

void Queue::Free(void* memory) {
  Flush();
  driver_.cuMemFreeAsync(Address(memory), stream());
}

void Queue::Launch(const LaunchCall& call) {
  if (call.tasks <= 0 || (call.is_standby != 0 && !was_refused_)) return;
  if (const auto routine = routines_.find(call.name); routine != routines_.end()) {
    return Call(*routine->second, call);
  }
  // With few tasks, small blocks reach more multiprocessors.
  const int64_t fitting = kSharedBytes / std::max<int64_t>(call.scratch_bytes, 1);
  const int64_t warps = std::clamp<int64_t>(
      std::min(call.tasks / program_.multiprocessors(), fitting), 1, kMostWarpsInBlock);
  int64_t blocks = std::min((call.tasks + warps - 1) / warps,
                            program_.multiprocessors() * kBlocksForEachMultiprocessor);
  void* global_scratch = nullptr;
  if (fitting == 0) {
    blocks = std::clamp<int64_t>(kMostGlobalScratchBytes / call.scratch_bytes, 1, blocks);
    global_scratch = Reserve(scratch_, blocks * call.scratch_bytes);
  }
  KernelLaunch launch{
      .function = program_.kernel(call.name),
      .blocks = static_cast<unsigned>(blocks),
      .threads = static_cast<unsigned>(warps * kWarpThreads),
      .shared_bytes = static_cast<unsigned>(fitting == 0 ? 0 : warps * call.scratch_bytes),
      .closure = std::vector<int64_t>(call.closure_words + 1),
      .tasks = call.tasks,
      .global_scratch = global_scratch,
      .scratch_bytes = call.scratch_bytes};
  std::memcpy(launch.closure.data(), call.closure(), call.closure_words * sizeof(int64_t));
  if (collecting_ != nullptr) return collecting_->Add(std::move(launch));
  launch.Run(stream());
  if (recording_ != nullptr) recording_->AddKernel(launch);
}

void Queue::CopyRows(const CopyRowsCall& rows, int64_t blocks) {
  constexpr int64_t kPiece = CopyRowsCall::kBytesOfTask;
  const struct {
    LaunchCall call;
    CopyRowsCall closure;
  } both = {{.name = CopyRowsCall::kName,
             .tasks = blocks * ((rows.bytes + kPiece - 1) / kPiece),
             .closure_words = sizeof rows / sizeof(int64_t)},
            rows};
  Launch(both.call);
}

void Queue::Call(Routine& routine, const LaunchCall& call) {
  Flush();
  try {
    std::function<void()> work = routine.Prepare(call.closure());
    work();
    was_refused_ = false;
    if (recording_ != nullptr) recording_->AddCall(std::move(work));
  } catch (const std::runtime_error& error) {
    was_refused_ = true;
    if (!std::exchange(has_warned_, true))
      Warn(std::string("a slower, generated kernel runs instead: ") + error.what());
  }
}

void Queue::Upload(void* to, const void* from, int64_t bytes) const {
  if (bytes > 0) driver_.cuMemcpyAsync(Address(to), Address(from), bytes, stream());
}

void Queue::Copy(void* to, const void* from, int64_t bytes) {
  if (bytes <= 0) return;
  Flush();
  const auto copy = [=, stream = stream()] {
    Driver::Get().cuMemcpyAsync(Address(to), Address(from), bytes, stream);
  };
  copy();
  if (recording_ != nullptr) recording_->AddCall(copy);
}

void Queue::Collect(EditedGraphs& graphs, const std::function<void()>& enqueue) {
  const Pointing collecting(collecting_, graphs);
  graphs.BeginRun();
  enqueue();
  Flush();
}

Replay Queue::Record(const std::function<void()>& enqueue) {
  Replay replay(stream());
  const Pointing recording(recording_, replay);
  enqueue();
  replay.Close();
  return replay;
}

Replay Queue::Capture(const std::function<void()>& enqueue) const {
  driver_.cuStreamBeginCapture(stream(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  CUgraph captured = nullptr;
  try {
    enqueue();
  } catch (...) {
    if (driver_.cuStreamEndCapture.unchecked(stream(), &captured) == CUDA_SUCCESS) {
      driver_.cuGraphDestroy.unchecked(captured);
    }
    throw;
  }
  driver_.cuStreamEndCapture(stream(), &captured);
  const Owned<CUgraph> graph(captured, driver_.cuGraphDestroy.unchecked);
  Replay replay(stream());
  replay.AddGraph(captured);
  return replay;
}

}  // namespace smelt::cuda
