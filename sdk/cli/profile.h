// What `smelt bench --profile` shows of each step.
#ifndef SDK_CLI_PROFILE_H_
#define SDK_CLI_PROFILE_H_

#include "nlohmann/json_fwd.hpp"
#include "sdk/timing/times.h"

namespace smelt::cli {

// Each step's median, then the sums by kind. `peak` is in FLOP/s.
void PrintProfile(const StepTimes& times, double peak);
nlohmann::ordered_json ProfileJson(const StepTimes& times);

}  // namespace smelt::cli

#endif  // SDK_CLI_PROFILE_H_
