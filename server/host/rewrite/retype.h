// Keeps types true, and as exact as they can be, when one value takes the place of another.
#ifndef SERVER_HOST_REWRITE_RETYPE_H_
#define SERVER_HOST_REWRITE_RETYPE_H_

#include <span>
#include <vector>

#include "server/graph/edit.h"
#include "server/graph/graph.h"
#include "server/ops/registry.h"

namespace smelt::server {

// Gives `to` what inference knew of `from`, which it equals. Sizes that only running the model
// tells are left out, since the node that bound them may go, unless `with_all_symbols`.
void InheritType(const Value& from, Value& to, bool with_all_symbols);

// Whether a node's shape rule might answer otherwise for `to` than for `from`.
bool LooksDifferent(const Value& from, const Value& to);

// Infers `nodes` again, and then the users of each output that changes. A node with bodies
// counts as a user of their outputs. Returns all that it inferred.
std::vector<Node*> Retype(const OpRegistry& ops, std::span<Node* const> nodes,
                          const NodeFilter& is_exempt);

}  // namespace smelt::server

#endif  // SERVER_HOST_REWRITE_RETYPE_H_
