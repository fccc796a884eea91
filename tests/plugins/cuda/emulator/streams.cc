// Streams, events and graphs. A stream's work runs when the host, or another stream, waits for it.

#include <deque>
#include <map>
#include <utility>
#include <vector>

#include "tests/plugins/cuda/emulator/emulator.h"

struct CUstream_st {};
struct CUevent_st {
  std::map<CUstream, size_t> awaited;  // How much of each stream's work.
};
struct CUgraph_st {
  std::vector<std::function<void()>> work;
};
struct CUgraphExec_st : CUgraph_st {};

namespace emulator {
namespace {

struct Backlog {
  size_t end() const { return done + work.size(); }

  std::deque<std::function<void()>> work;
  size_t done = 0;
};

std::map<CUstream, Backlog> queued;
CUstream captured_stream = nullptr;
CUgraph capture = nullptr;

void Drain(CUstream stream, size_t end) {
  for (Backlog& backlog = queued[stream]; backlog.done < end; ++backlog.done) {
    backlog.work.front()();
    backlog.work.pop_front();
  }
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
  if (IsCapturing()) return capture->work.push_back(std::move(work));
  queued[stream].work.push_back(std::move(work));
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
  Count("finished work", static_cast<int64_t>(queued[stream].work.size()));
  Drain(stream, queued[stream].end());
  SetMemoryAccessible(false);
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned) { return Create(event); }
CUresult cuEventDestroy(CUevent event) { return Destroy(event); }

CUresult cuEventRecord(CUevent event, CUstream stream) {
  event->awaited = {{stream, queued[stream].end()}};
  return CUDA_SUCCESS;
}

CUresult cuCtxRecordEvent(CUcontext, CUevent event) {
  Require(!IsCapturing(), "the context's work cannot be marked during a capture");
  for (const auto& [stream, backlog] : queued) event->awaited[stream] = backlog.end();
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  Enqueue(stream, [awaited = event->awaited] {
    for (const auto& [other, end] : awaited) Drain(other, end);
  });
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

CUresult cuGraphCreate(CUgraph* graph, unsigned) { return Create(graph); }

// A node is known by the count of the graph's nodes up to it.
CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* before,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS* launch) {
  const size_t nodes = graph->work.size();
  Require(nodes == 0 ? count == 0 : count == 1 && std::bit_cast<size_t>(*before) == nodes,
          "a kernel must wait for the one before it");
  Require(launch->gridDimY * launch->gridDimZ * launch->blockDimY * launch->blockDimZ == 1,
          "only one dimension is emulated");
  graph->work.push_back(KernelWork(*launch));
  *node = std::bit_cast<CUgraphNode>(nodes + 1);
  return graph->work.back() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  Count("instantiations");
  if (Setting("EMULATED_SPOILED_GRAPHS", 0) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
  Count("graphs");
  return Create(executable, {*graph});
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  Count("replays");
  for (const auto& work : executable->work) Enqueue(stream, work);
  return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* launch) {
  Count("edits");
  std::function<void()>& work = executable->work.at(std::bit_cast<size_t>(node) - 1);
  work = KernelWork(*launch);
  return work ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphDestroy(CUgraph graph) { return Destroy(graph); }
CUresult cuGraphExecDestroy(CUgraphExec executable) {
  Count("graphs", -1);
  return Destroy(executable);
}

}  // extern "C"
}  // namespace emulator
