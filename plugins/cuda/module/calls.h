// What a CUDA bundle's generated host program asks of the module that runs it.
//
// The program is a SmeltModule of its own. All memory in its SmeltRun is the GPU's, and `state`
// points to Calls. After a call fails, the later ones do nothing.
#pragma once

#include <compare>
#include <cstdint>

#include "smelt/module.h"

namespace smelt::cuda {

inline constexpr int kWarpThreads = 32;
inline constexpr int kMostWarpsInBlock = 4;
// What a block may have on every GPU, without asking.
inline constexpr int64_t kSharedBytes = 48 << 10;

struct LaunchCall {
  const char* name;  // Of a kernel, or one of the routines below.
  int64_t tasks;     // One for each warp.
  int64_t scratch_bytes;
  int64_t step;  // For SmeltRun::begin_step, unless it is negative.
  int64_t flops;
  int64_t bytes;
  int64_t is_standby;  // It does the work of the routine before it, and only if that refuses.
  int64_t closure_words;

  // The kernel's arguments, or the routine's struct, follow.
  const void* closure() const { return this + 1; }
};

struct Calls {
  void (*launch)(const SmeltRun* run, const LaunchCall* call);
  void (*copy)(const SmeltRun* run, void* to, const void* from, int64_t bytes);
  // Waits for the GPU. Returns zero unless the run has failed.
  int64_t (*to_host)(const SmeltRun* run, void* local, const void* from, int64_t bytes);
  // The copy lasts until the next call for the same `local`.
  void* (*to_device)(const SmeltRun* run, const void* local, int64_t bytes);
  void* faults;  // A word for each entry of "faults" in cuda.json.
};

enum class Element : int64_t { kF32, kF16, kBF16 };
enum class Activation : int64_t { kNone, kRelu, kTanhGelu };

// A kernel that every bundle has. It puts each block of `bytes`, which lie back to back, at a
// stride.
struct CopyRowsCall {
  static constexpr const char* kName = "copy_rows";
  static constexpr int64_t kBytesOfTask = int64_t{16} * kWarpThreads;

  void* to;
  const void* from;
  int64_t to_stride;
  int64_t bytes;
};

// result = activation(left * right + bias), all row-major but for `right`, whose depth is
// innermost.
struct MatMulCall {
  static constexpr const char* kName = "cublaslt";

  const void* left;
  void* result;
  const void* right;
  const void* bias;  // May be null.
  Element element;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Activation activation;

  auto operator<=>(const MatMulCall&) const = default;
};

// result = activation(convolution + bias + residual), in two dimensions. Without a bias it is only
// the convolution. The sizes are in ONNX's order, and the channels are innermost in memory.
struct ConvCall {
  static constexpr const char* kName = "cudnn";

  const void* input;
  void* result;
  const void* filter;
  const void* bias;
  const void* residual;  // May be null.
  Element element;
  int64_t input_shape[4];
  int64_t result_shape[4];
  int64_t filter_shape[4];
  int64_t pads[2];  // On both sides.
  int64_t strides[2];
  int64_t dilations[2];
  Activation activation;

  auto operator<=>(const ConvCall&) const = default;
};

}  // namespace smelt::cuda
