// A warp as 32 fibers. Each runs alone from one meeting to the next, in an order that keeps
// changing, so a missing __syncwarp() gives wrong results.

#include <boost/context/fiber.hpp>

#include "tests/plugins/cuda/emulator/emulator.h"
#include "tests/plugins/cuda/emulator/thread.h"

EmulatedIndex threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
namespace {

using boost::context::fiber;

constexpr unsigned kThreads = 32;
constexpr size_t kStackBytes = 1 << 20;

struct Warp {
  Warp() {
    for (fiber& thread : threads) {
      thread = fiber(std::allocator_arg, boost::context::fixedsize_stack(kStackBytes),
                     [this](fiber&& from) -> fiber {
                       for (scheduler = std::move(from);; Yield()) {
                         (*body)();
                         ++ended;
                       }
                     });
    }
  }

  void Yield() { scheduler = std::move(scheduler).resume(); }

  fiber threads[kThreads];
  fiber scheduler;
  const std::function<void()>* body = nullptr;
  unsigned ended = 0;
  unsigned round = 0;
  unsigned long long values[2][kThreads] = {};
};

Warp& TheWarp() {
  static Warp* const kWarp = new Warp;
  return *kWarp;
}

}  // namespace

void RunWarp(unsigned first, const std::function<void()>& thread) {
  Warp& warp = TheWarp();
  warp.body = &thread;
  for (warp.ended = 0; warp.ended == 0; ++warp.round) {
    for (unsigned turn = 0; turn < kThreads; ++turn) {
      const unsigned lane = warp.round % 3 == 0 ? kThreads - 1 - turn : turn;
      threadIdx.x = first + lane;
      warp.threads[lane] = std::move(warp.threads[lane]).resume();
    }
  }
  Require(warp.ended == kThreads, "the threads of a warp must meet equally often");
}

}  // namespace emulator

const unsigned long long* emulator_exchange(unsigned long long value) {
  emulator::Warp& warp = emulator::TheWarp();
  unsigned long long* values = warp.values[warp.round % 2];
  values[threadIdx.x % emulator::kThreads] = value;
  warp.Yield();
  return values;
}
