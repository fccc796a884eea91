#ifndef SERVER_PIPELINE_JOB_VERIFY_BUNDLE_RUNNER_H_
#define SERVER_PIPELINE_JOB_VERIFY_BUNDLE_RUNNER_H_

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/graph/graph.h"

namespace smelt::server {

// From a model's inputs to its outputs. An input of undefined type stands for its default.
using Runner = std::function<absl::StatusOr<std::vector<Tensor>>(std::span<const Tensor>)>;

// Runs the bundle in `folder`, which was compiled from `graph`. Unimplemented if this machine
// cannot.
absl::StatusOr<Runner> LoadBundleRunner(const std::string& folder, const Graph& graph);

}  // namespace smelt::server

#endif  // SERVER_PIPELINE_JOB_VERIFY_BUNDLE_RUNNER_H_
