// Blobs and cached results, in a folder that several processes may share, and optionally in a
// bucket that several machines share. See layout.h.
#ifndef SERVER_STORE_STORE_H_
#define SERVER_STORE_STORE_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "sdk/support/file.h"
#include "sdk/support/sha256.h"
#include "server/store/blob_id.h"
#include "server/store/borrowed_files.h"
#include "server/store/bucket.h"
#include "server/store/ledger.h"
#include "server/store/notes.h"

namespace smelt::server {

// Gives each piece of an upload to its argument, and stops at the first error.
using UploadSource = std::function<absl::Status(const ChunkSink&)>;

// InvalidArgument unless it is well formed.
absl::Status CheckBlobId(const BlobId& blob);

// A file gets its name only once it is whole and hashed, so a crash or a full disk leaves no bad
// one. Nothing waits for the disk: instead, a file that was last used before the machine started,
// and so may have seen a power cut, is hashed again.
//
// With a bucket, the bucket is the truth and the folder a cache: nothing succeeds before it is in
// the bucket, and whatever comes from there is hashed.
//
// Each identity has its own blobs and results. What it lacks is NotFound, and every use of a file
// renews its lease. All methods may be called from several threads.
class Store {
 public:
  // `bucket` may be null.
  static absl::StatusOr<std::unique_ptr<Store>> Open(const std::string& folder,
                                                     const StoreLimits& limits,
                                                     std::unique_ptr<Bucket> bucket);

  absl::Status Find(std::string_view identity, const BlobId& blob);
  // For a job's input, a borrowed file will do as well.
  absl::Status FindInput(std::string_view identity, const BlobId& blob);
  // Where Upload can go on from.
  int64_t UploadOffset(std::string_view identity, const BlobId& blob) const;
  // `source` writes the bytes from `offset` on. If it fails, they are kept for the next attempt.
  absl::Status Upload(std::string_view identity, const BlobId& blob, int64_t offset,
                      const UploadSource& source);
  // Makes a blob of a file in the scratch folder, without copying it.
  absl::StatusOr<BlobId> Adopt(std::string_view identity, const std::string& path);
  // Like Read into a new file, but left to the kernel if this process has just hashed the blob. A
  // store that is about to be deleted `may_link` instead.
  absl::Status CopyOut(std::string_view identity, const BlobId& blob, const std::string& path,
                       bool may_link);
  // Hashes as it reads. A damaged blob is dropped, and the read ends with NotFound.
  absl::Status Read(std::string_view identity, const BlobId& blob, const ChunkSink& sink);
  // Gives an input a second name in the scratch folder, which no eviction takes away, and hashes
  // it. A damaged blob is dropped, and is NotFound.
  absl::Status Pin(std::string_view identity, const BlobId& blob, const std::string& path);

  // Unlike Read, it checks nothing.
  absl::StatusOr<File> OpenBlob(std::string_view identity, const BlobId& blob);
  // Of the folder's copy, if there is one.
  void RenewLease(std::string_view identity, const BlobId& blob) const;

  // Files that their name decides, such as cached results, on one of layout.h's shelves.
  absl::StatusOr<std::string> GetSmall(std::string_view identity, std::string_view shelf,
                                       std::string_view name);
  absl::Status PutSmall(std::string_view identity, std::string_view shelf, std::string_view name,
                        std::string_view content);

  // Names this process among those that share the store.
  std::string user_name() const;
  // Only a store without a bucket can know that.
  bool UserHasEnded(const std::string& name) const;

  // An unused name in this process's scratch folder.
  TemporaryPath Scratch() const { return TemporaryPath(scratch_.path() + "/"); }

  // Null if there is none.
  Bucket* bucket() const { return bucket_.get(); }

  Ledger& ledger() { return ledger_; }
  const Notes& notes() const { return notes_; }
  BorrowedFiles& borrowed() { return borrowed_; }

 private:
  struct Place;

  Store(const std::string& root, const StoreLimits& limits, std::unique_ptr<Bucket> bucket);
  absl::Status Prepare();

  Place PlaceOf(std::string_view identity, std::string_view shelf, std::string_view name) const;
  absl::StatusOr<Place> BlobPlace(std::string_view identity, const BlobId& blob) const;
  absl::Status FindLocal(const Place& place, const BlobId& blob) const;
  // Finds the blob in the folder, or fetches it there.
  absl::StatusOr<Place> MakeLocal(std::string_view identity, const BlobId& blob);
  absl::Status Receive(const Place& place, const BlobId& blob, int64_t offset, const File& file,
                       const UploadSource& source);
  // Gives a whole file its name, and returns whether that is new to the folder.
  absl::StatusOr<bool> Publish(const std::string& path, const Place& place, bool to_bucket);
  // Publishes within the owner's quota.
  absl::Status Shelve(const std::string& path, int64_t size, const Place& place, bool to_bucket);

  const std::string root_;
  const std::unique_ptr<Bucket> bucket_;
  Ledger ledger_;
  BorrowedFiles borrowed_;
  File scratch_lock_;
  const TemporaryPath scratch_;
  const Notes notes_;
  absl::Time trusted_since_;
  absl::Mutex mutex_;
  std::deque<std::string> just_hashed_;  // paths
};

}  // namespace smelt::server

#endif  // SERVER_STORE_STORE_H_
