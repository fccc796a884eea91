#include "sdk/client/destination.h"

#include <filesystem>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"

namespace smelt {
namespace {

namespace fs = std::filesystem;

constexpr char kManifest[] = "manifest.json";

// Whether writing `path` replaces `real`, and not only a link to it.
bool Replaces(const fs::path& path, const fs::path& real) {
  std::error_code ignored;
  return !fs::is_symlink(path, ignored) && fs::weakly_canonical(path, ignored) == real;
}

// The files that the manifest lists, but for those that have since changed size or become links.
std::vector<std::string> FilesOfBundle(const fs::path& folder, const std::string& manifest) {
  const auto json = nlohmann::json::parse(manifest, nullptr, /*allow_exceptions=*/false);
  const auto files = json.find("files");
  if (files == json.end() || !files->is_object()) return {};
  std::error_code error;
  const fs::path real_folder = fs::canonical(folder, error);
  std::vector<std::string> names;
  for (const auto& [name, bytes] : files->items()) {
    const fs::path path = real_folder / name;
    if (StaysInFolder(name) && fs::canonical(path, error) == path &&
        bytes == fs::file_size(path, error) && !error) {
      names.push_back(name);
    }
  }
  return names;
}

}  // namespace

absl::StatusOr<Destination> ModelDestination(const std::string& path, const ModelFiles& input) {
  if (IsTextModel(path)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the result is a binary model, so ", path, " should end in .onnx"));
  }
  for (const auto& [location, data] : input.external_data) {
    if (!Replaces(path, input.model) && (Replaces(path, data) || Replaces(path + ".data", data))) {
      return absl::FailedPreconditionError(absl::StrCat("writing ", path, " would overwrite \"",
                                                        location,
                                                        "\", which holds the input's weights"));
    }
  }
  ABSL_ASSIGN_OR_RETURN(Staging staging, Staging::OpenBeside(path));
  return Destination{std::move(staging), FileName(path)};
}

absl::StatusOr<Destination> BundleDestination(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(Staging staging, Staging::Open(path));
  const std::string manifest = ReadFile(fs::path(path) / kManifest).value_or("");
  const bool is_bundle = absl::StrContains(manifest, "\"smelt_version\"");
  std::error_code ignored;
  if (!is_bundle && fs::is_directory(path, ignored) && !fs::is_empty(path, ignored)) {
    return absl::FailedPreconditionError(
        absl::StrCat("the folder ", path, " is neither empty nor a bundle; name a new one"));
  }
  return Destination{std::move(staging), kManifest, FilesOfBundle(path, manifest)};
}

}  // namespace smelt
