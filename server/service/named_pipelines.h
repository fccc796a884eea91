// The pipelines that an operator adds to the daemon.
#ifndef SERVER_SERVICE_NAMED_PIPELINES_H_
#define SERVER_SERVICE_NAMED_PIPELINES_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "smelt/v1/pipeline.pb.h"

namespace smelt::server {

// Adds each .txtpb file, under its own `name` or else the file's. It replaces a plugin's pipeline
// of that name, "default" included. A pipeline that resolves for no target is an error.
absl::Status AddNamedPipelines(const std::vector<std::string>& folders, v1::Catalog& catalog);

}  // namespace smelt::server

#endif  // SERVER_SERVICE_NAMED_PIPELINES_H_
