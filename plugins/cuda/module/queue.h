// A private stream, with the memory and the libraries' handles that work on it needs.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string_view>

#include "plugins/cuda/module/calls.h"
#include "plugins/cuda/module/edited_graphs.h"
#include "plugins/cuda/module/program.h"
#include "plugins/cuda/module/replay.h"
#include "plugins/cuda/module/routine.h"

namespace smelt::cuda {

// Memory that stays where it is until more is needed.
struct Growing {
  GpuMemory memory;
  int64_t bytes = -1;
};

class Queue {
 public:
  explicit Queue(const Program& program);

  CUstream stream() const { return stream_.get(); }

  // The contents are lost if it has to grow, and so is whatever was captured before.
  void* Reserve(Growing& buffer, int64_t bytes);
  int64_t growths() const { return growths_; }
  // For runs whose sizes creep up, so that memory does not move in each.
  void set_grows_ahead(bool grows_ahead) { grows_ahead_ = grows_ahead; }

  void WaitFor(CUstream other) const { Order(other, stream()); }
  void MakeWait(CUstream other) const { Order(stream(), other); }
  void Launch(const LaunchCall& call);
  // Each side may be the host's or the GPU's.
  void Copy(void* to, const void* from, int64_t bytes);
  // To memory that no launch so far can use, so that it may overtake those that are collected.
  void Upload(void* to, const void* from, int64_t bytes) const;
  void CopyRows(const CopyRowsCall& rows, int64_t blocks);
  // What the program's pool gave.
  void Free(void* memory);
  void Finish();

  // Runs `enqueue`, with its launches going through `graphs`.
  void Collect(EditedGraphs& graphs, const std::function<void()>& enqueue);
  // Both keep what `enqueue` asks for, which must not wait, allocate or grow. Record runs it too.
  Replay Record(const std::function<void()>& enqueue);
  Replay Capture(const std::function<void()>& enqueue) const;

 private:
  void Order(CUstream first, CUstream second) const;
  void Flush();
  void Call(Routine& routine, const LaunchCall& call);

  const Driver& driver_ = Driver::Get();
  const Program& program_;
  Owned<CUstream> stream_;
  Owned<CUevent> event_;
  Growing scratch_;
  Growing workspace_;
  std::map<std::string_view, std::unique_ptr<Routine>> routines_;
  int64_t growths_ = 0;
  Replay* recording_ = nullptr;
  EditedGraphs* collecting_ = nullptr;
  bool grows_ahead_ = false;
  bool was_refused_ = false;  // The last routine.
  bool has_warned_ = false;
};

}  // namespace smelt::cuda
