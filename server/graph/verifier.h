#ifndef SERVER_GRAPH_VERIFIER_H_
#define SERVER_GRAPH_VERIFIER_H_

#include "absl/status/status.h"
#include "server/graph/model.h"

namespace smelt::server {

// Checks the structure, in linear time: every operand is alive, visible and defined before its
// use; use lists are exact; contents fit their types; and regions match their bodies and capture
// nothing. What an operator needs of its operands is for its shape rule to check.
absl::Status Verify(const Model& model);

}  // namespace smelt::server

#endif  // SERVER_GRAPH_VERIFIER_H_
