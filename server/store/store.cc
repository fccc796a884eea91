#include "server/store/store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "server/store/layout.h"
#include "server/store/seal.h"

namespace smelt::server {
namespace {

namespace fs = std::filesystem;

constexpr size_t kJustHashed = 8;                   // more than the large files of one result
constexpr int64_t kLargestBlob = int64_t{1} << 50;  // keeps sums of sizes from overflowing

absl::Status Missing(const BlobId& blob) {
  return absl::NotFoundError(absl::StrCat("the server does not have the blob ", blob.sha256));
}

absl::StatusOr<struct stat> Stat(const std::string& path) {
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0) return FileError("read", path);
  return info;
}

void Touch(const std::string& path) { utimensat(AT_FDCWD, path.c_str(), nullptr, 0); }

// The lock ends with the file, and so with the process.
absl::StatusOr<File> OpenLocked(const std::string& path, int flags, int lock = LOCK_EX | LOCK_NB) {
  ABSL_ASSIGN_OR_RETURN(File file, File::Open(path, flags));
  if (flock(file.descriptor(), lock) != 0) return FileError("lock", path);
  return file;
}

// Not once the upload that held the lock before has made a blob of it.
bool StillHasItsName(const File& file) {
  struct stat opened = {};
  fstat(file.descriptor(), &opened);
  const absl::StatusOr<struct stat> named = Stat(file.path());
  return named.ok() && named->st_ino == opened.st_ino && opened.st_nlink == 1;
}

absl::Status CreateParent(const std::string& path) {
  return CreateFolders(fs::path(path).parent_path());
}

// Returns whether the name is new. An existing file has the same content, or as good.
absl::StatusOr<bool> Link(const std::string& from, const std::string& to) {
  if (link(from.c_str(), to.c_str()) == 0) return true;
  if (errno != EEXIST) return FileError("write", to);
  return false;
}

}  // namespace

struct Store::Place {
  std::string owner;
  std::string key;   // in the bucket
  std::string path;  // in the folder
};

Store::Store(const std::string& root, const StoreLimits& limits, std::unique_ptr<Bucket> bucket)
    : root_(root),
      bucket_(std::move(bucket)),
      ledger_(root, limits),
      scratch_(absl::StrCat(root, "/", layout::kScratch, "/")),
      notes_(root, bucket_.get(), scratch_.path() + "/") {}

absl::StatusOr<std::unique_ptr<Store>> Store::Open(const std::string& folder,
                                                   const StoreLimits& limits,
                                                   std::unique_ptr<Bucket> bucket) {
  std::unique_ptr<Store> store(new Store(folder, limits, std::move(bucket)));
  ABSL_RETURN_IF_ERROR(store->Prepare());
  return store;
}

absl::Status Store::Prepare() {
  const fs::path scratch_root = fs::path(root_) / layout::kScratch;
  ABSL_RETURN_IF_ERROR(CreateFolders(scratch_root));
  chmod(scratch_root.parent_path().c_str(), 0700);
  // Keeps another starting daemon from taking our folder for abandoned before we lock it.
  ABSL_ASSIGN_OR_RETURN(const File starting, OpenLocked(scratch_root, O_RDONLY, LOCK_EX));
  std::error_code ignored;
  for (const fs::path& folder : fs::directory_iterator(scratch_root, ignored)) {
    if (OpenLocked(folder, O_RDONLY).ok()) fs::remove_all(folder, ignored);
  }
  ABSL_RETURN_IF_ERROR(CreateFolders(scratch_.path()));
  ABSL_ASSIGN_OR_RETURN(scratch_lock_, OpenLocked(scratch_.path(), O_RDONLY));

  const std::string marker = fs::path(root_) / layout::kBoot;
  ABSL_ASSIGN_OR_RETURN(const std::string boot, ReadFile("/proc/sys/kernel/random/boot_id"));
  if (ReadFile(marker).value_or("") != boot) {
    ABSL_RETURN_IF_ERROR(WriteFile(marker, boot));
  }
  ABSL_ASSIGN_OR_RETURN(const struct stat info, Stat(marker));
  trusted_since_ = absl::TimeFromTimespec(info.st_mtim);
  return absl::OkStatus();
}

Store::Place Store::PlaceOf(std::string_view identity, std::string_view shelf,
                            std::string_view name) const {
  Place place = {.owner = layout::Owner(identity)};
  place.key = layout::Key(place.owner, shelf, name);
  place.path = absl::StrCat(root_, "/", place.key);
  return place;
}

absl::Status CheckBlobId(const BlobId& blob) {
  if (blob.sha256.size() != kDigits || blob.size < 0 || blob.size > kLargestBlob ||
      blob.sha256.find_first_not_of("0123456789abcdef") != std::string::npos) {
    return absl::InvalidArgumentError(
        "a blob needs its size, and its SHA-256 as 64 lower-case hexadecimal digits");
  }
  return absl::OkStatus();
}

absl::StatusOr<Store::Place> Store::BlobPlace(std::string_view identity, const BlobId& blob) const {
  ABSL_RETURN_IF_ERROR(CheckBlobId(blob));
  return PlaceOf(identity, layout::kBlobs, blob.sha256);
}

absl::Status Store::FindLocal(const Place& place, const BlobId& blob) const {
  const absl::StatusOr<struct stat> info = Stat(place.path);
  if (!info.ok()) return Missing(blob);
  // With another size, either the file or the caller is wrong.
  const bool suspect =
      info->st_size != blob.size || absl::TimeFromTimespec(info->st_mtim) < trusted_since_;
  if (suspect && Sha256OfFile(place.path).value_or("") != blob.sha256) {
    unlink(place.path.c_str());
    return Missing(blob);
  }
  Touch(place.path);
  return info->st_size == blob.size ? absl::OkStatus() : Missing(blob);
}

absl::Status Store::Find(std::string_view identity, const BlobId& blob) {
  ABSL_ASSIGN_OR_RETURN(const Place place, BlobPlace(identity, blob));
  absl::Status local = FindLocal(place, blob);
  if (bucket_ == nullptr) return local;
  // The caller's next call may go to another replica, which our own copy would not help.
  const absl::StatusOr<int64_t> size = bucket_->Size(place.key);
  if (size.ok() ? *size != blob.size : absl::IsNotFound(size.status())) return Missing(blob);
  return size.status();
}

absl::Status Store::FindInput(std::string_view identity, const BlobId& blob) {
  return borrowed_.PathOf(blob) ? absl::OkStatus() : Find(identity, blob);
}

absl::StatusOr<Store::Place> Store::MakeLocal(std::string_view identity, const BlobId& blob) {
  ABSL_ASSIGN_OR_RETURN(Place place, BlobPlace(identity, blob));
  if (FindLocal(place, blob).ok()) return place;
  ABSL_RETURN_IF_ERROR(Find(identity, blob));
  if (bucket_ == nullptr) return place;
  const TemporaryPath fetched = Scratch();
  ABSL_RETURN_IF_ERROR(bucket_->Get(place.key, fetched.path()));
  ABSL_ASSIGN_OR_RETURN(const std::string digest, Sha256OfFile(fetched.path()));
  if (digest != blob.sha256) {
    ABSL_RETURN_IF_ERROR(bucket_->Delete(place.key));
    return Missing(blob);
  }
  ABSL_RETURN_IF_ERROR(Shelve(fetched.path(), blob.size, place, /*to_bucket=*/false));
  return place;
}

absl::Status Store::Shelve(const std::string& path, int64_t size, const Place& place,
                           bool to_bucket) {
  const bool is_new = !Stat(place.path).ok();
  if (is_new) {
    ABSL_RETURN_IF_ERROR(ledger_.Reserve(place.owner, size));
  }
  const absl::StatusOr<bool> linked = Publish(path, place, to_bucket);
  if (is_new) ledger_.Settle(place.owner, size, linked.value_or(false) ? size : 0);
  return linked.status();
}

absl::StatusOr<bool> Store::Publish(const std::string& path, const Place& place, bool to_bucket) {
  if (to_bucket && bucket_ != nullptr) {
    ABSL_RETURN_IF_ERROR(bucket_->Put(place.key, path));
  }
  ABSL_RETURN_IF_ERROR(CreateParent(place.path));
  return Link(path, place.path);
}

int64_t Store::UploadOffset(std::string_view identity, const BlobId& blob) const {
  if (!BlobPlace(identity, blob).ok()) return 0;
  const absl::StatusOr<File> file =
      OpenLocked(PlaceOf(identity, layout::kUploads, blob.sha256).path, O_RDONLY);
  return file.ok() && StillHasItsName(*file) ? std::min(file->Size(), blob.size) : 0;
}

absl::Status Store::Upload(std::string_view identity, const BlobId& blob, int64_t offset,
                           const UploadSource& source) {
  ABSL_ASSIGN_OR_RETURN(const Place place, BlobPlace(identity, blob));
  const std::string partial = PlaceOf(identity, layout::kUploads, blob.sha256).path;
  ABSL_RETURN_IF_ERROR(CreateParent(partial));
  const TemporaryPath spare = Scratch();
  absl::StatusOr<File> file = OpenLocked(partial, O_RDWR | O_CREAT);
  const bool resumable = file.ok() && StillHasItsName(*file);
  // Another call is uploading the same blob, and may be slow: go it alone.
  if (!resumable) file = File::Open(spare.path(), O_RDWR | O_CREAT);
  ABSL_RETURN_IF_ERROR(file.status());

  const int64_t held = std::min(file->Size(), blob.size);
  const int64_t growth = blob.size - held;
  absl::Status status = ledger_.Reserve(place.owner, growth);
  const bool reserved = status.ok();
  if (offset < 0 || offset > held) {
    status.Update(absl::AbortedError(absl::StrCat(
        "the upload starts at byte ", offset, ", but the server holds ", held, " of the blob")));
  }
  if (status.ok()) status = Receive(place, blob, offset, *file, source);

  const bool interrupted = absl::IsCancelled(status) || absl::IsAborted(status) ||
                           absl::IsUnavailable(status) || !reserved;
  const bool keep = status.ok() || (interrupted && resumable && file->Size() > 0);
  if (status.ok() || !keep) unlink(file->path().c_str());
  if (reserved) ledger_.Settle(place.owner, growth, keep ? file->Size() - held : 0);
  return status;
}

absl::Status Store::Receive(const Place& place, const BlobId& blob, int64_t offset,
                            const File& file, const UploadSource& source) {
  // Truncating to nothing makes ext4 write the file out when it is closed, so only if needed.
  if (file.Size() != offset && ftruncate(file.descriptor(), offset) != 0) {
    return FileError("write", file.path());
  }
  Sha256 hash;
  ABSL_RETURN_IF_ERROR(hash.Update(file));
  int64_t room = blob.size - offset;
  ABSL_RETURN_IF_ERROR(source([&](std::string_view chunk) {
    room -= std::ssize(chunk);
    if (room < 0) return absl::InvalidArgumentError("the upload is longer than its blob");
    return hash.Update(chunk, WritingTo(file));
  }));
  if (room > 0) return absl::AbortedError("the upload ended before its blob did");
  const std::string digest = hash.Finish();
  if (digest != blob.sha256) {
    return absl::InvalidArgumentError(
        absl::StrCat("the uploaded bytes have the SHA-256 ", digest, ", not ", blob.sha256));
  }
  FindLocal(place, blob).IgnoreError();  // drops a damaged copy, and renews a good one
  return Publish(file.path(), place, /*to_bucket=*/true).status();
}

absl::StatusOr<BlobId> Store::Adopt(std::string_view identity, const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const struct stat info, Stat(path));
  BlobId blob = {.size = info.st_size};
  ABSL_ASSIGN_OR_RETURN(blob.sha256, Sha256OfFile(path));
  ABSL_ASSIGN_OR_RETURN(const Place place, BlobPlace(identity, blob));
  const bool known = Find(identity, blob).ok();
  Touch(path);
  ABSL_RETURN_IF_ERROR(Shelve(path, blob.size, place, /*to_bucket=*/!known));
  std::error_code ignored;
  if (fs::equivalent(path, place.path, ignored)) {  // and not an older copy
    const absl::MutexLock lock(mutex_);
    just_hashed_.push_back(place.path);
    if (just_hashed_.size() > kJustHashed) just_hashed_.pop_front();
  }
  return blob;
}

absl::Status Store::CopyOut(std::string_view identity, const BlobId& blob, const std::string& path,
                            bool may_link) {
  ABSL_ASSIGN_OR_RETURN(const Place place, MakeLocal(identity, blob));
  if (may_link && link(place.path.c_str(), path.c_str()) == 0) return absl::OkStatus();
  bool just_hashed = false;
  {
    const absl::MutexLock lock(mutex_);
    just_hashed = std::erase(just_hashed_, place.path) > 0;
  }
  if (!just_hashed) {
    ABSL_ASSIGN_OR_RETURN(const File file, File::Open(path, O_WRONLY | O_CREAT | O_EXCL));
    return Read(identity, blob, WritingTo(file));
  }
  std::error_code error;
  fs::copy_file(place.path, path, error);
  errno = error.value();
  return error ? FileError("write", path) : absl::OkStatus();
}

absl::Status Store::Read(std::string_view identity, const BlobId& blob, const ChunkSink& sink) {
  ABSL_ASSIGN_OR_RETURN(const Place place, MakeLocal(identity, blob));
  ABSL_ASSIGN_OR_RETURN(const std::string digest, Sha256OfFile(place.path, sink));
  if (digest == blob.sha256) return absl::OkStatus();
  unlink(place.path.c_str());
  return Missing(blob);
}

absl::Status Store::Pin(std::string_view identity, const BlobId& blob, const std::string& path) {
  if (const std::optional<std::string> original = borrowed_.PathOf(blob)) {
    if (symlink(original->c_str(), path.c_str()) == 0 || errno == EEXIST) return absl::OkStatus();
    return FileError("write", path);
  }
  ABSL_ASSIGN_OR_RETURN(const Place place, MakeLocal(identity, blob));
  const absl::StatusOr<bool> is_new = Link(place.path, path);
  if (!is_new.ok()) return absl::IsNotFound(is_new.status()) ? Missing(blob) : is_new.status();
  if (!*is_new) return absl::OkStatus();
  // A disk that cannot give the bytes back has damaged them too.
  const absl::StatusOr<std::string> digest = Sha256OfFile(path);
  if (absl::IsResourceExhausted(digest.status())) return digest.status();
  if (digest.value_or("") == blob.sha256) return absl::OkStatus();
  std::error_code ignored;
  if (fs::equivalent(path, place.path, ignored)) unlink(place.path.c_str());
  return Missing(blob);
}

absl::StatusOr<File> Store::OpenBlob(std::string_view identity, const BlobId& blob) {
  ABSL_ASSIGN_OR_RETURN(const Place place, MakeLocal(identity, blob));
  return File::Open(place.path, O_RDONLY);
}

void Store::RenewLease(std::string_view identity, const BlobId& blob) const {
  if (const absl::StatusOr<Place> place = BlobPlace(identity, blob); place.ok()) {
    Touch(place->path);
  }
}

absl::StatusOr<std::string> Store::GetSmall(std::string_view identity, std::string_view shelf,
                                            std::string_view name) {
  const Place place = PlaceOf(identity, shelf, name);
  absl::StatusOr<std::string> sealed = ReadFile(place.path);
  if (!sealed.ok() && bucket_ != nullptr) {
    const TemporaryPath fetched = Scratch();
    ABSL_RETURN_IF_ERROR(bucket_->Get(place.key, fetched.path()));
    ABSL_ASSIGN_OR_RETURN(sealed, ReadFile(fetched.path()));
    // The caller has its answer even if there is no room to keep it.
    Shelve(fetched.path(), std::ssize(*sealed), place, /*to_bucket=*/false).IgnoreError();
  }
  ABSL_RETURN_IF_ERROR(sealed.status());
  absl::StatusOr<std::string> content = Unseal(*sealed);
  if (content.ok()) {
    Touch(place.path);
  } else {
    unlink(place.path.c_str());
  }
  return content;
}

absl::Status Store::PutSmall(std::string_view identity, std::string_view shelf,
                             std::string_view name, std::string_view content) {
  const Place place = PlaceOf(identity, shelf, name);
  const std::string sealed = Seal(content);
  const TemporaryPath file = Scratch();
  ABSL_RETURN_IF_ERROR(WriteFile(file.path(), sealed));
  unlink(place.path.c_str());
  return Shelve(file.path(), std::ssize(sealed), place, /*to_bucket=*/true);
}

std::string Store::user_name() const { return fs::path(scratch_.path()).filename(); }

bool Store::UserHasEnded(const std::string& name) const {
  if (bucket_ != nullptr) return false;
  const absl::Status locked =
      OpenLocked(fs::path(root_) / layout::kScratch / name, O_RDONLY, LOCK_SH | LOCK_NB).status();
  return locked.ok() || absl::IsNotFound(locked);
}

}  // namespace smelt::server
