// The tables of `smelt bench --profile`.
#ifndef SDK_CLI_PROFILE_H_
#define SDK_CLI_PROFILE_H_

#include <vector>

#include "smelt/runtime_cpp.h"

namespace smelt::cli {

class Profile {
 public:
  explicit Profile(const rt::Bundle& bundle) : bundle_(bundle), runs_(bundle.steps().size()) {}

  void AddLastRun(const rt::Context& context);

  // Each step's median, then the sums by kind. `peak` is in FLOP/s.
  void Print(double peak);

 private:
  const rt::Bundle& bundle_;
  std::vector<std::vector<SmeltRtStepProfile>> runs_;  // by step
};

}  // namespace smelt::cli

#endif  // SDK_CLI_PROFILE_H_
