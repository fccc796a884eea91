// Streams, events and graphs. A stream's work runs when the host, or another stream, waits for it.

#include <map>
#include <utility>
#include <vector>

#include "tests/plugins/cuda/emulator/emulator.h"

struct CUstream_st {};
struct CUevent_st {
  CUstream recorded_on = nullptr;
};
struct CUgraph_st {
  std::vector<std::function<void()>> work;
};
struct CUgraphExec_st : CUgraph_st {};

namespace emulator {
namespace {

std::map<CUstream, std::vector<std::function<void()>>> queued;
CUstream captured_stream = nullptr;
CUgraph capture = nullptr;

void Drain(CUstream stream) {
  for (const auto& work : std::exchange(queued[stream], {})) work();
}

template <typename Handle>
CUresult Create(Handle** handle, Handle contents = {}) {
  RequireContext();
  *handle = new Handle(std::move(contents));
  Count("handles");
  return CUDA_SUCCESS;
}

template <typename Handle>
CUresult Destroy(Handle* handle) {
  RequireContext();
  delete handle;
  Count("handles", -1);
  return CUDA_SUCCESS;
}

}  // namespace

bool IsCapturing() { return capture != nullptr; }

void Enqueue(CUstream stream, std::function<void()> work) {
  RequireContext();
  Require(!IsCapturing() || stream == captured_stream, "work escapes from a capture");
  (IsCapturing() ? capture->work : queued[stream]).push_back(std::move(work));
}

extern "C" {

CUresult cuStreamCreate(CUstream* stream, unsigned) { return Create(stream); }
CUresult cuStreamDestroy(CUstream stream) {
  cuStreamSynchronize(stream);
  return Destroy(stream);
}

CUresult cuStreamSynchronize(CUstream stream) {
  RequireContext();
  Require(!IsCapturing(), "a capturing stream cannot be waited for");
  SetMemoryAccessible(true);
  Drain(stream);
  SetMemoryAccessible(false);
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned) { return Create(event); }
CUresult cuEventDestroy(CUevent event) { return Destroy(event); }

CUresult cuEventRecord(CUevent event, CUstream stream) {
  event->recorded_on = stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  Enqueue(stream, [other = event->recorded_on] { Drain(other); });
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  Require(stream != nullptr && !IsCapturing(), "this stream cannot be captured");
  captured_stream = stream;
  Count("captures");
  return Create(&capture);
}

CUresult cuStreamEndCapture(CUstream, CUgraph* graph) {
  *graph = std::exchange(capture, nullptr);
  if (Setting("EMULATED_SPOILED_CAPTURES", 0) != 0) {
    Destroy(std::exchange(*graph, nullptr));
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  }
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  Count("graphs");
  return Create(executable, {*graph});
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  Count("replays");
  for (const auto& work : executable->work) Enqueue(stream, work);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) { return Destroy(graph); }
CUresult cuGraphExecDestroy(CUgraphExec executable) {
  Count("graphs", -1);
  return Destroy(executable);
}

}  // extern "C"
}  // namespace emulator
