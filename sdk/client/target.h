#ifndef SDK_CLIENT_TARGET_H_
#define SDK_CLIENT_TARGET_H_

#include <string>
#include <string_view>

namespace smelt {

// "cpu" becomes this machine's processor, as in "cpu:x86-64-v3+avxvnni". Others stay as they are.
std::string ResolveTarget(std::string_view target);

}  // namespace smelt

#endif  // SDK_CLIENT_TARGET_H_
