#include "sdk/client/staging.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace smelt {
namespace {

namespace fs = std::filesystem;

// Renaming would put a plain file in the place of a device, or of a link like /dev/stdout.
absl::Status CheckReplaceable(const fs::path& path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  const bool is_stream = fs::read_symlink(path, ignored).native().starts_with("/proc/");
  if (path.has_filename() && !is_stream && (!fs::exists(status) || fs::is_regular_file(status))) {
    return absl::OkStatus();
  }
  const bool is_folder = fs::is_directory(status) || !path.has_filename();
  return absl::FailedPreconditionError(absl::StrCat("cannot write ", path.native(), ": it is ",
                                                    is_folder ? "a folder" : "not a regular file"));
}

}  // namespace

absl::StatusOr<Staging> Staging::Open(const std::string& folder) {
  std::error_code ignored;
  fs::path whole = fs::absolute(folder, ignored);
  if (!whole.has_filename()) whole = whole.parent_path();
  fs::path existing = whole;
  while (existing.has_relative_path() && !fs::exists(existing, ignored)) {
    existing = existing.parent_path();
  }
  // The "." makes a file in the folder's place an error too.
  if (access((existing / ".").c_str(), W_OK) != 0) return FileError("write in", folder);
  return Staging(whole, TemporaryPath((existing / ".smelt-").native()));
}

absl::StatusOr<Staging> Staging::OpenBeside(const std::string& file) {
  ABSL_RETURN_IF_ERROR(CheckReplaceable(file));
  const fs::path folder = fs::path(file).parent_path();
  return Open(folder.empty() ? "." : folder);
}

absl::StatusOr<std::string> Staging::PathFor(const std::string& name) {
  if (!StaysInFolder(name)) {
    return absl::InvalidArgumentError(absl::StrCat("'", name, "' would lie outside ", folder_));
  }
  ABSL_RETURN_IF_ERROR(CheckReplaceable(fs::path(folder_) / name));
  std::string path = fs::path(hidden_.path()) / name;
  ABSL_RETURN_IF_ERROR(CreateFolders(fs::path(path).parent_path()));
  if (std::ranges::count(names_, name) == 0) names_.push_back(name);
  return path;
}

absl::Status Staging::Commit(std::string_view keystone, const std::vector<std::string>& obsolete) {
  const fs::path folder = folder_;
  std::error_code ignored;
  if (!fs::exists(folder, ignored)) {
    ABSL_RETURN_IF_ERROR(CreateFolders(hidden_.path()));
    ABSL_RETURN_IF_ERROR(CreateFolders(folder.parent_path()));
    // If this fails, another program may just have made the folder.
    if (Rename(hidden_.path(), folder).ok()) return absl::OkStatus();
  }
  std::ranges::stable_partition(names_, [&](const std::string& name) { return name != keystone; });
  if (!keystone.empty() && names_.size() > 1) fs::remove(folder / keystone, ignored);
  for (const fs::path name : obsolete) {
    unlink((folder / name).c_str());
    if (name.has_parent_path()) rmdir((folder / name.parent_path()).c_str());  // if it is empty
  }
  for (const std::string& name : names_) {
    ABSL_RETURN_IF_ERROR(CreateFolders((folder / name).parent_path()));
    ABSL_RETURN_IF_ERROR(Rename(fs::path(hidden_.path()) / name, folder / name));
  }
  return absl::OkStatus();
}

std::string FileName(std::string_view path) { return fs::path(path).filename(); }

}  // namespace smelt
