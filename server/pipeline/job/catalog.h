#ifndef SERVER_PIPELINE_JOB_CATALOG_H_
#define SERVER_PIPELINE_JOB_CATALOG_H_

#include "absl/status/statusor.h"
#include "server/host/plugin_set.h"
#include "smelt/v1/pipeline.pb.h"

namespace smelt::server {

// Fails, naming the plugin, if one of its pipelines does not parse.
absl::StatusOr<v1::Catalog> MakeCatalog(const PluginSet& plugins);

}  // namespace smelt::server

#endif  // SERVER_PIPELINE_JOB_CATALOG_H_
