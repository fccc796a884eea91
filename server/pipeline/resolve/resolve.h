// Turns a job's options into the one form that says exactly what will run. It needs only the
// catalog, so a process that loads no plugin can do it.
#ifndef SERVER_PIPELINE_RESOLVE_RESOLVE_H_
#define SERVER_PIPELINE_RESOLVE_RESOLVE_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "smelt/v1/pipeline.pb.h"

namespace smelt::server {

// The target of an Optimize job.
inline constexpr std::string_view kOnnxTarget = "onnx";

// "cpu" of "cpu:aarch64".
std::string_view BackendOf(std::string_view target);

// `target` is kOnnxTarget or "BACKEND[:ARCH]". In the result, `pipeline` is set and lists every
// pass with all its options and whether it runs; `level`, `mode`, `enable` and `disable` are folded
// into it, and `options` keeps only the backend's. Requests that mean the same give equal results,
// and resolving a result changes nothing, so its deterministic serialization suits a cache key.
// Every error is InvalidArgument.
absl::StatusOr<v1::JobOptions> ResolveOptions(const v1::Catalog& catalog,
                                              const v1::JobOptions& options,
                                              std::string_view target);

// Reads a pipeline file, in protobuf's text format. `origin` names it in errors.
absl::StatusOr<v1::Pipeline> ParsePipeline(std::string_view text, std::string_view origin);

}  // namespace smelt::server

#endif  // SERVER_PIPELINE_RESOLVE_RESOLVE_H_
