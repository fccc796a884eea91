#include "server/service/named_pipelines.h"

#include <filesystem>
#include <map>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "sdk/support/file.h"
#include "server/pipeline/resolve/resolve.h"

namespace smelt::server {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<v1::Pipeline> ReadPipeline(const fs::path& path, const v1::Catalog& catalog) {
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path));
  v1::JobOptions options;
  v1::Pipeline& pipeline = *options.mutable_pipeline();
  ABSL_ASSIGN_OR_RETURN(pipeline, ParsePipeline(text, path.native()));
  if (pipeline.name().empty()) pipeline.set_name(path.stem().native());
  for (const v1::BackendInfo& backend : catalog.backends()) {
    if (ResolveOptions(catalog, options, backend.name()).ok()) return pipeline;
  }
  const absl::Status status = ResolveOptions(catalog, options, kOnnxTarget).status();
  if (status.ok()) return pipeline;
  return absl::InvalidArgumentError(absl::StrCat(path.native(), ": ", status.message()));
}

}  // namespace

absl::Status AddNamedPipelines(const std::vector<std::string>& folders, v1::Catalog& catalog) {
  std::map<std::string, v1::Pipeline> by_name;
  for (const std::string& folder : folders) {
    std::error_code error;
    for (const fs::path& path : fs::directory_iterator(folder, error)) {
      if (!absl::EndsWithIgnoreCase(path.native(), ".txtpb")) continue;
      ABSL_ASSIGN_OR_RETURN(const v1::Pipeline pipeline, ReadPipeline(path, catalog));
      if (!by_name.emplace(pipeline.name(), pipeline).second) {
        return absl::InvalidArgumentError(absl::StrCat(
            path.native(), ": another file also defines the pipeline '", pipeline.name(), "'"));
      }
    }
    if (error) {
      return absl::FailedPreconditionError(
          absl::StrCat("cannot read pipelines from ", folder, ": ", error.message()));
    }
  }
  for (const v1::Pipeline& own : catalog.pipelines()) by_name.emplace(own.name(), own);
  catalog.clear_pipelines();
  for (auto& [name, pipeline] : by_name) *catalog.add_pipelines() = std::move(pipeline);
  return absl::OkStatus();
}

}  // namespace smelt::server
