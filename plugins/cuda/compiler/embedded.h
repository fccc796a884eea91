// Files of the build that the plugin carries inside itself.
#pragma once

#include <string_view>

namespace smelt::cuda {

std::string_view Prelude();
std::string_view ModuleLibrary();

}  // namespace smelt::cuda
