#include "plugins/cpu/target.h"

namespace smelt::cpu {

// A tile needs rows * vectors registers for its sums, `vectors` for a row of the right operand,
// and one for an element of the left; without FMA, one more for the product.
std::span<const Target> Targets() {
  constexpr std::string_view kX86 = "x86_64-unknown-linux-gnu";
  static const Target kTargets[] = {
      {.name = "x86-64-v2",
       .triple = kX86,
       .features = {"popcnt", "sse4.1", "sse4.2", "ssse3"},
       .vector_bytes = 16,
       .tiles = {{6, 2, 1.0}, {8, 1, 0.7}},
       .cache_bytes = 256 << 10,
       .depth_block = 384},
      {.name = "x86-64-v3",
       .triple = kX86,
       .features = {"avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"},
       .vector_bytes = 32,
       .tiles = {{6, 2, 1.0}, {4, 3, 0.99}, {8, 1, 0.7}},
       .cache_bytes = 512 << 10,
       .depth_block = 256},
      {.name = "x86-64-v4",
       .triple = kX86,
       .features = {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
       .vector_bytes = 64,
       .tiles = {{6, 4, 1.0}, {8, 3, 0.99}, {8, 2, 0.93}, {8, 1, 0.7}},
       .cache_bytes = 1024 << 10,
       .depth_block = 512},
      {.name = "aarch64",
       .triple = "aarch64-unknown-linux-gnu",
       .features = {"neon"},
       .vector_bytes = 16,
       .tiles = {{6, 4, 1.0}, {8, 3, 0.97}, {8, 2, 0.9}, {8, 1, 0.5}},
       .cache_bytes = 256 << 10,
       .depth_block = 384},
  };
  return kTargets;
}

}  // namespace smelt::cpu
