#ifndef SERVER_HOST_PLUGIN_OPERATOR_H_
#define SERVER_HOST_PLUGIN_OPERATOR_H_

#include "server/host/plugin_set.h"
#include "server/ops/registry.h"

namespace smelt::server {

// A definition that calls the plugin. It refers to `ops`, which defines what an expansion builds.
OpDefinition DefinitionOf(const LoadedOperator& op, const OpRegistry& ops);

}  // namespace smelt::server

#endif  // SERVER_HOST_PLUGIN_OPERATOR_H_
