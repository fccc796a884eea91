#ifndef SDK_CLI_FMA_PEAK_H_
#define SDK_CLI_FMA_PEAK_H_

#include <cstdint>
#include <string_view>

namespace smelt::cli {

// The f32 FLOP/s that `threads` threads reach on registers alone, with the vectors of `target`,
// which this machine must be able to run. Takes about a tenth of a second.
double MeasureFmaPeak(std::string_view target, int64_t threads);

}  // namespace smelt::cli

#endif  // SDK_CLI_FMA_PEAK_H_
