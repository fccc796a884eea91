// Files, with errors that name them.
#ifndef SDK_SUPPORT_FILE_H_
#define SDK_SUPPORT_FILE_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace smelt {

// Owns a file descriptor, which child processes do not inherit.
class File {
 public:
  // `flags` are those of open(2).
  static absl::StatusOr<File> Open(const std::string& path, int flags);

  File() = default;
  File(int descriptor, std::string path) : descriptor_(descriptor), path_(std::move(path)) {}
  File(File&& other) noexcept { *this = std::move(other); }
  File& operator=(File&& other) noexcept;
  ~File();

  int descriptor() const { return descriptor_; }
  const std::string& path() const { return path_; }

  int64_t Size() const;
  // Fills `buffer` with the next `count` bytes, or with fewer at the end of the file.
  absl::Status Read(size_t count, std::string& buffer) const;
  // Exactly `count` bytes, or DataLoss.
  absl::Status ReadAt(int64_t offset, size_t count, std::string& buffer) const;
  absl::Status Write(std::string_view data) const;
  absl::Status Seek(int64_t offset) const;

 private:
  int descriptor_ = -1;
  std::string path_;
};

// A path that is removed, with all that is under it, when this object ends.
class TemporaryPath {
 public:
  // Picks an unused name that starts with `prefix`, and creates nothing.
  explicit TemporaryPath(std::string_view prefix);
  TemporaryPath(TemporaryPath&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  ~TemporaryPath();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

absl::StatusOr<std::string> ReadFile(const std::string& path);
// Leaves out a byte-order mark.
absl::StatusOr<std::string> ReadTextFile(const std::string& path);
absl::Status WriteFile(const std::string& path, std::string_view data);
absl::Status CreateFolders(const std::string& path);
// The paths in a folder, sorted, as far as it can be read.
std::vector<std::filesystem::path> ListFolder(const std::string& path);
absl::Status Rename(const std::string& from, const std::string& to);

// "cannot ACTION PATH: reason", from errno.
absl::Status FileError(std::string_view action, std::string_view path);

// Also for an error that another process passed on, of which only the text is left.
bool IsDiskFull(const absl::Status& status);

// Whether `path` is relative and has no ".." part, so that it cannot lead out of a folder.
bool StaysInFolder(std::string_view path);

// 16 random hexadecimal digits.
std::string RandomName();

}  // namespace smelt

#endif  // SDK_SUPPORT_FILE_H_
