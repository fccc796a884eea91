// The rules in a bundle's manifest that its inputs' sizes must follow.
#ifndef SDK_TIMING_SIZE_RULES_H_
#define SDK_TIMING_SIZE_RULES_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "absl/status/status.h"

namespace smelt {

using NamedSizes = std::map<std::string, int64_t, std::less<>>;

// Changes the sizes that are not `fixed` until the rules hold, if it can. If not, a run says why.
absl::Status FitToBundle(const std::string& bundle, const std::set<std::string>& fixed,
                         NamedSizes& sizes);

}  // namespace smelt

#endif  // SDK_TIMING_SIZE_RULES_H_
