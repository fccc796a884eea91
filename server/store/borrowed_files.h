// A private daemon's inputs, which it uses where they lie instead of copying them into the store.
#ifndef SERVER_STORE_BORROWED_FILES_H_
#define SERVER_STORE_BORROWED_FILES_H_

#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/store/blob_id.h"

namespace smelt::server {

class BorrowedFiles {
 public:
  absl::StatusOr<BlobId> Borrow(const std::string& path);

  // The file that had this content when it was borrowed.
  std::optional<std::string> PathOf(const BlobId& blob) const;

  // Unlike a blob, such a file can change, and whatever was read from it is then void. If it has,
  // it is forgotten and the error is NotFound, as for an evicted blob.
  absl::Status CheckUnchanged(const BlobId& blob);

 private:
  struct Loan {
    std::string path;
    std::string stamp;
  };

  mutable absl::Mutex mutex_;
  std::map<std::string, Loan> loans_;  // by digest
};

}  // namespace smelt::server

#endif  // SERVER_STORE_BORROWED_FILES_H_
