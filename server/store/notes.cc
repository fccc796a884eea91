#include "server/store/notes.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "absl/status/status_macros.h"
#include "absl/strings/strip.h"
#include "server/store/seal.h"

namespace smelt::server {

std::string Notes::PathOf(std::string_view key) const { return absl::StrCat(root_, "/", key); }

absl::StatusOr<std::string> Notes::Read(const std::string& key) const {
  const TemporaryPath fetched(scratch_);
  if (bucket_ != nullptr) {
    ABSL_RETURN_IF_ERROR(bucket_->Get(key, fetched.path()));
  }
  ABSL_ASSIGN_OR_RETURN(const std::string sealed,
                        ReadFile(bucket_ != nullptr ? fetched.path() : PathOf(key)));
  return Unseal(sealed);
}

absl::Status Notes::Write(const std::string& key, std::string_view content) const {
  const TemporaryPath file(scratch_);
  ABSL_RETURN_IF_ERROR(WriteFile(file.path(), Seal(content)));
  if (bucket_ != nullptr) return bucket_->Put(key, file.path());
  const std::filesystem::path path = PathOf(key);
  ABSL_RETURN_IF_ERROR(CreateFolders(path.parent_path()));
  return Rename(file.path(), path);
}

absl::Status Notes::Remove(const std::string& key) const {
  if (bucket_ != nullptr) return bucket_->Delete(key);
  const std::string path = PathOf(key);
  return unlink(path.c_str()) == 0 || errno == ENOENT ? absl::OkStatus()
                                                      : FileError("delete", path);
}

absl::StatusOr<std::vector<std::string>> Notes::List(std::string_view folder) const {
  folder = absl::StripSuffix(folder, "/");
  if (bucket_ != nullptr) return bucket_->List(std::string(folder));
  std::vector<std::string> names;
  for (const auto& path : ListFolder(PathOf(folder))) names.push_back(path.filename());
  return names;
}

}  // namespace smelt::server
