// Finds the external-data locations that a model names, without reading its weights.
#ifndef SDK_CLIENT_EXTERNAL_LOCATIONS_H_
#define SDK_CLIENT_EXTERNAL_LOCATIONS_H_

#include <set>
#include <string>
#include <string_view>

namespace smelt {

// Both return nothing for a malformed model, whose fault the server then names.
std::set<std::string> LocationsInBinaryModel(std::string_view model);
std::set<std::string> LocationsInTextModel(std::string_view model);

}  // namespace smelt

#endif  // SDK_CLIENT_EXTERNAL_LOCATIONS_H_
