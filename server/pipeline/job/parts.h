// With a fallback, the target's backend compiles parts of the model, each as a bundle of its own,
// and the fallback's module calls them. A part is a chain of the main graph's nodes:
//
//   x - Add - MatMul - Relu - MatMul - Softmax      =>      x - Add - [part 0] - Softmax
#ifndef SERVER_PIPELINE_JOB_PARTS_H_
#define SERVER_PIPELINE_JOB_PARTS_H_

#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "server/graph/model.h"
#include "server/ops/registry.h"

namespace smelt::server {

// Whether the node could run in a model of its own, whose results' sizes its caller knows.
bool CanBeInPart(const Node& node);

// Puts the nodes that `takes` into regions with the attribute "part", and returns a model for each.
// `takes` accepts only nodes that CanBeInPart.
absl::StatusOr<std::vector<std::unique_ptr<Model>>> SplitOffParts(
    const OpRegistry& ops, Model& model, const std::function<bool(const Node&)>& takes);

}  // namespace smelt::server

#endif  // SERVER_PIPELINE_JOB_PARTS_H_
