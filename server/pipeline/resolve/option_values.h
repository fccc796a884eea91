// The typed options of passes and backends.
#ifndef SERVER_PIPELINE_RESOLVE_OPTION_VALUES_H_
#define SERVER_PIPELINE_RESOLVE_OPTION_VALUES_H_

#include <span>

#include "absl/status/status.h"
#include "smelt/v1/pipeline.pb.h"

namespace smelt::server {

// Moves each of `job.options` that is for a pass into `job.pipeline`. Afterwards every option of
// every pass, and of each of `backends`, is present, with its type's usual spelling.
absl::Status ResolveOptionValues(const v1::Catalog& catalog,
                                 std::span<const v1::BackendInfo* const> backends,
                                 v1::JobOptions& job);

}  // namespace smelt::server

#endif  // SERVER_PIPELINE_RESOLVE_OPTION_VALUES_H_
