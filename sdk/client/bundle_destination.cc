#include "sdk/client/bundle_destination.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"
#include "sdk/client/replacement.h"

namespace smelt {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr char kManifest[] = "manifest.json";

std::string NextPrefix() { return absl::StrCat(Staging::kPrefix, "next-"); }

// The files that the manifest lists, but for those that have since changed size or become links.
std::vector<std::string> NamesInBundle(const fs::path& folder) {
  const Json json = Json::parse(ReadFile(folder / kManifest).value_or(""), nullptr,
                                /*allow_exceptions=*/false);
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

// The manifest of the same bundle with its files in a subfolder.
absl::StatusOr<std::string> MovedInto(const std::string& subfolder, const std::string& manifest) {
  const auto moved = [&](const std::string& name) { return absl::StrCat(subfolder, "/", name); };
  try {
    Json json = Json::parse(manifest);
    for (const char* key : {"module", "weights"}) {
      if (json.contains(key)) json[key] = moved(json[key]);
    }
    for (const char* key : {"files", "digests"}) {
      if (!json.contains(key)) continue;
      const Json by_name = std::exchange(json[key], Json::object());
      for (const auto& [name, value] : by_name.items()) json[key][moved(name)] = value;
    }
    if (json.contains("parts")) {
      for (Json& part : json["parts"]) part = moved(part);
    }
    return json.dump(1);
  } catch (const Json::exception& error) {
    return absl::InternalError(absl::StrCat("the server sent a bad manifest: ", error.what()));
  }
}

class Replacement {
 public:
  explicit Replacement(const Staging& staging)
      : staging_(staging),
        folder_(staging.folder()),
        staged_(staging.staged()),
        next_(NextPrefix() + RandomName()),
        old_manifest_(Permissions::Of(folder_ / kManifest)),
        old_files_(NamesInBundle(folder_)),
        new_files_(staging.names()) {
    std::erase(new_files_, kManifest);
  }

  absl::Status Run() {
    if (absl::Status status = SwitchToHiddenFiles(); !status.ok()) {
      std::error_code ignored;
      fs::remove_all(folder_ / next_, ignored);
      return status;
    }
    ABSL_RETURN_IF_ERROR(SyncFolder(folder_));
    RemoveOldFiles();
    ABSL_RETURN_IF_ERROR(PlaceNewFiles(folder_, Rename));
    ABSL_RETURN_IF_ERROR(Rename(staged_ / kManifest, folder_ / kManifest));
    ABSL_RETURN_IF_ERROR(SyncFolder(folder_));
    // Also those of replacements that were cut short.
    for (const fs::path& path : ListFolder(folder_)) {
      std::error_code ignored;
      if (path.filename().native().starts_with(NextPrefix())) fs::remove_all(path, ignored);
    }
    return absl::OkStatus();
  }

 private:
  absl::Status SwitchToHiddenFiles() {
    for (const std::string& name : staging_.names()) {
      ABSL_RETURN_IF_ERROR(ReadyToReplace(staged_ / name, PermissionsFor(name)));
    }
    ABSL_RETURN_IF_ERROR(PlaceNewFiles(folder_ / next_, Duplicate));
    ABSL_RETURN_IF_ERROR(SyncFolder(folder_));
    ABSL_ASSIGN_OR_RETURN(const std::string manifest, ReadFile(staged_ / kManifest));
    ABSL_ASSIGN_OR_RETURN(const std::string interim, MovedInto(next_, manifest));
    const std::string path = staged_ / next_;
    ABSL_RETURN_IF_ERROR(WriteFile(path, interim));
    ABSL_RETURN_IF_ERROR(ReadyToReplace(path, old_manifest_));
    return Rename(path, folder_ / kManifest);
  }

  std::optional<Permissions> PermissionsFor(const std::string& name) const {
    const std::optional<Permissions> own = Permissions::Of(folder_ / name);
    return own ? own : old_manifest_;
  }

  // A copy where the file system has no links.
  static absl::Status Duplicate(const std::string& from, const std::string& to) {
    if (link(from.c_str(), to.c_str()) == 0) return absl::OkStatus();
    std::error_code error;
    fs::copy_file(from, to, error);
    errno = error.value();
    return error ? FileError("write", to) : ReadyToReplace(to, Permissions::Of(from));
  }

  std::set<fs::path> FoldersIn(const fs::path& root) const {
    std::set<fs::path> folders;
    for (const std::string& name : new_files_) folders.insert((root / name).parent_path());
    return folders;
  }

  absl::Status PlaceNewFiles(const fs::path& root, decltype(Rename)* place) const {
    for (const fs::path& folder : FoldersIn(root)) {
      if (Permissions::Of(folder)) continue;
      // Whoever may enter the bundle may enter it, whatever this program's umask.
      ABSL_RETURN_IF_ERROR(CreateFolders(folder));
      ABSL_RETURN_IF_ERROR(ReadyToReplace(folder, Permissions::Of(folder_)));
    }
    for (const std::string& name : new_files_)
      ABSL_RETURN_IF_ERROR(place(staged_ / name, root / name));
    for (const fs::path& folder : FoldersIn(root)) ABSL_RETURN_IF_ERROR(SyncFolder(folder));
    return absl::OkStatus();
  }

  void RemoveOldFiles() const {
    for (const fs::path name : old_files_) {
      if (name == kManifest || std::ranges::count(new_files_, name.native()) > 0) continue;
      unlink((folder_ / name).c_str());
      if (name.has_parent_path()) rmdir((folder_ / name.parent_path()).c_str());  // if it is empty
    }
  }

  const Staging& staging_;
  const fs::path folder_;
  const fs::path staged_;
  const std::string next_;
  const std::optional<Permissions> old_manifest_;
  const std::vector<std::string> old_files_;
  std::vector<std::string> new_files_;  // without the manifest
};

}  // namespace

absl::StatusOr<Staging> StageBundle(const std::string& path) {
  const auto is_ours = [](const fs::path& entry) {
    return entry.filename().native().starts_with(Staging::kPrefix);
  };
  // In this order, as another program may be filling the folder.
  if (!std::ranges::all_of(ListFolder(path), is_ours) &&
      !absl::StrContains(ReadFile(fs::path(path) / kManifest).value_or(""), "\"smelt_version\"")) {
    return absl::FailedPreconditionError(
        absl::StrCat("the folder ", path, " is neither empty nor a bundle; name a new one"));
  }
  return Staging::Open(path);
}

std::vector<std::string> FilesInBundle(const std::string& path) {
  std::vector<std::string> files = NamesInBundle(path);
  for (std::string& file : files) file = fs::path(path) / file;
  return files;
}

absl::Status CommitBundle(Staging& staging) {
  return staging.Commit([&] { return Replacement(staging).Run(); });
}

}  // namespace smelt
