#include "server/store/borrowed_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sdk/support/sha256.h"

namespace smelt::server {
namespace {

// Changes with any write to the file, and when another file takes its name.
std::string Stamp(const std::string& path) {
  struct stat info = {};
  stat(path.c_str(), &info);
  return absl::StrCat(info.st_ino, " ", info.st_size, " ", info.st_ctim.tv_sec, " ",
                      info.st_ctim.tv_nsec);
}

}  // namespace

absl::StatusOr<BlobId> BorrowedFiles::Borrow(const std::string& path) {
  Loan loan = {path, Stamp(path)};
  ABSL_ASSIGN_OR_RETURN(const File file, File::Open(path, O_RDONLY));
  Sha256 hash;
  ABSL_RETURN_IF_ERROR(hash.Update(file));
  BlobId blob = {hash.Finish(), file.Size()};
  const absl::MutexLock lock(mutex_);
  loans_[blob.sha256] = std::move(loan);
  return blob;
}

std::optional<std::string> BorrowedFiles::PathOf(const BlobId& blob) const {
  const absl::MutexLock lock(mutex_);
  const auto found = loans_.find(blob.sha256);
  if (found == loans_.end()) return std::nullopt;
  return found->second.path;
}

absl::Status BorrowedFiles::CheckUnchanged(const BlobId& blob) {
  const absl::MutexLock lock(mutex_);
  const auto found = loans_.find(blob.sha256);
  if (found == loans_.end() || Stamp(found->second.path) == found->second.stamp) {
    return absl::OkStatus();
  }
  absl::Status changed = absl::NotFoundError(found->second.path + " changed while it was read");
  loans_.erase(found);
  return changed;
}

}  // namespace smelt::server
