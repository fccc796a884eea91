#include "sdk/support/file.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace smelt {

absl::StatusOr<File> File::Open(const std::string& path, int flags) {
  const int descriptor = open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (descriptor < 0) return FileError((flags & O_CREAT) != 0 ? "write" : "read", path);
  return File(descriptor, path);
}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(path_, other.path_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

int64_t File::Size() const {
  struct stat info = {};
  fstat(descriptor_, &info);
  return info.st_size;
}

absl::Status File::Read(size_t count, std::string& buffer) const {
  buffer.resize(count);
  size_t filled = 0;
  while (filled < count) {
    const ssize_t got = TEMP_FAILURE_RETRY(read(descriptor_, &buffer[filled], count - filled));
    if (got < 0) return FileError("read", path_);
    if (got == 0) break;
    filled += got;
  }
  buffer.resize(filled);
  return absl::OkStatus();
}

absl::Status File::ReadAt(int64_t offset, size_t count, std::string& buffer) const {
  ABSL_RETURN_IF_ERROR(Seek(offset));
  ABSL_RETURN_IF_ERROR(Read(count, buffer));
  return buffer.size() == count ? absl::OkStatus() : absl::DataLossError(path_ + " is too short");
}

absl::Status File::Write(std::string_view data) const {
  while (!data.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(descriptor_, data.data(), data.size()));
    if (written < 0) return FileError("write", path_);
    data.remove_prefix(written);
  }
  return absl::OkStatus();
}

absl::Status File::Seek(int64_t offset) const {
  return lseek(descriptor_, offset, SEEK_SET) < 0 ? FileError("seek in", path_) : absl::OkStatus();
}

TemporaryPath::TemporaryPath(std::string_view prefix) : path_(absl::StrCat(prefix, RandomName())) {}

TemporaryPath::~TemporaryPath() {
  std::error_code ignored;
  if (!path_.empty()) std::filesystem::remove_all(path_, ignored);
}

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const File file, File::Open(path, O_RDONLY));
  // Pipes and the files under /proc give no size in advance.
  constexpr size_t kChunk = 16 << 10;
  std::string content;
  std::string chunk;
  do {
    ABSL_RETURN_IF_ERROR(file.Read(kChunk, chunk));
    content += chunk;
  } while (chunk.size() == kChunk);
  return content;
}

absl::StatusOr<std::string> ReadTextFile(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  return std::string(absl::StripPrefix(text, "\xEF\xBB\xBF"));
}

absl::Status WriteFile(const std::string& path, std::string_view data) {
  ABSL_ASSIGN_OR_RETURN(const File file, File::Open(path, O_WRONLY | O_CREAT | O_TRUNC));
  return file.Write(data);
}

absl::Status CreateFolders(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  errno = error.value();
  return error ? FileError("create", path) : absl::OkStatus();
}

std::vector<std::filesystem::path> ListFolder(const std::string& path) {
  std::vector<std::filesystem::path> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    paths.push_back(entry->path());
  }
  std::ranges::sort(paths);
  return paths;
}

absl::Status Rename(const std::string& from, const std::string& to) {
  return rename(from.c_str(), to.c_str()) == 0 ? absl::OkStatus() : FileError("write", to);
}

absl::Status FileError(std::string_view action, std::string_view path) {
  const int error = errno;
  // Abseil takes a file that outgrew its limit for a bad argument, but it is a full disk's kin.
  return {absl::ErrnoToStatusCode(error == EFBIG ? ENOSPC : error),
          absl::StrCat("cannot ", action, " ", path, ": ", std::system_category().message(error))};
}

bool IsDiskFull(const absl::Status& status) {
  const auto says = [&](int error) {
    return status.message().ends_with(std::system_category().message(error));
  };
  return says(ENOSPC) || says(EDQUOT);
}

bool StaysInFolder(std::string_view path) {
  return !path.empty() && path.front() != '/' && path.find('\0') == std::string_view::npos &&
         absl::StrCat("/", path, "/").find("/../") == std::string::npos;
}

std::string RandomName() {
  uint64_t bits = 0;
  TEMP_FAILURE_RETRY(getrandom(&bits, sizeof bits, 0));
  return absl::StrCat(absl::Hex(bits, absl::kZeroPad16));
}

}  // namespace smelt
