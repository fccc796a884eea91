// For the operators that name an activation in an attribute, and list its parameters in another.
#ifndef SERVER_OPS_FAMILIES_ACTIVATION_H_
#define SERVER_OPS_FAMILIES_ACTIVATION_H_

#include <cstddef>
#include <string_view>
#include <vector>

#include "server/ops/language/expr.h"

namespace smelt::server::ops {

// Names are in any case. Parameters that are not given have their defaults.
Expr ApplyActivation(std::string_view name, Expr x, const std::vector<float>& parameters);
size_t CountActivationParameters(std::string_view name);

}  // namespace smelt::server::ops

#endif  // SERVER_OPS_FAMILIES_ACTIVATION_H_
