#ifndef SDK_CLI_PLUGIN_RANDOM_MODEL_H_
#define SDK_CLI_PLUGIN_RANDOM_MODEL_H_

#include <cstdint>
#include <string>

namespace smelt::cli {

// A small valid model in ONNX's text syntax: common operators on float[N,4,4], with shared values,
// broadcast constants, and an inner value that is also an output.
std::string RandomModel(uint32_t seed);

}  // namespace smelt::cli

#endif  // SDK_CLI_PLUGIN_RANDOM_MODEL_H_
