// The flags that give a bundle its inputs.
#ifndef SDK_CLI_INPUT_FLAGS_H_
#define SDK_CLI_INPUT_FLAGS_H_

#include <string>
#include <vector>

#include "sdk/cli/npy.h"
#include "sdk/timing/feeds.h"

namespace smelt::cli {

// Each is NAME=FILE.npy.
absl::Status ReadInputs(const rt::Bundle& bundle, const std::vector<std::string>& files,
                        Feeds& feeds);

// `dims` are NAME=N, and `shapes` are INPUT=1,3,8.
absl::Status InventInputs(const std::string& folder, const std::vector<std::string>& dims,
                          const std::vector<std::string>& shapes, Feeds& feeds);

}  // namespace smelt::cli

#endif  // SDK_CLI_INPUT_FLAGS_H_
