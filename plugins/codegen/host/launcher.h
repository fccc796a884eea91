// Calls kernels from the host program. Those that wait together run side by side, as one parallel
// loop over all their tasks, so the threads meet once for all of them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "plugins/codegen/ir/builder.h"
#include "plugins/codegen/kernel/library.h"

namespace smelt::codegen {

class Launcher {
 public:
  static constexpr int64_t kNoStep = -1;

  struct Call {
    std::string kernel;
    std::vector<ir::Expr> closure;
    ir::Expr tasks;
    int64_t step = kNoStep;  // Of the profile, if this call begins one.
    ir::Expr flops;
    ir::Expr bytes;
  };

  // `code` is the function "run".
  Launcher(ir::Builder& code, Library& library);

  void Add(Call call) { waiting_.push_back(std::move(call)); }
  size_t waiting() const { return waiting_.size(); }

  // Runs the calls that wait.
  void Flush();
  void EndProfile();

 private:
  ir::Builder& code_;
  std::vector<Call> waiting_;
  ir::Expr list_;
  size_t list_words_ = 0;
};

}  // namespace smelt::codegen
