// What `smelt bench --profile` measures of each step.
#ifndef SDK_CLI_PROFILE_H_
#define SDK_CLI_PROFILE_H_

#include <utility>
#include <vector>

#include "nlohmann/json_fwd.hpp"
#include "smelt/runtime_cpp.h"

namespace smelt::cli {

class Profile {
 public:
  explicit Profile(const rt::Bundle& bundle) : bundle_(bundle), runs_(bundle.steps().size()) {}

  void AddLastRun(const rt::Context& context);

  // Each step's median, then the sums by kind. `peak` is in FLOP/s.
  void Print(double peak) const;
  nlohmann::ordered_json ToJson() const;

 private:
  // The median run of each step that ran.
  std::vector<std::pair<const SmeltRtStepInfo*, SmeltRtStepProfile>> Medians() const;

  const rt::Bundle& bundle_;
  std::vector<std::vector<SmeltRtStepProfile>> runs_;  // by step
};

}  // namespace smelt::cli

#endif  // SDK_CLI_PROFILE_H_
