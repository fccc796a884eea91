// Moves files to and from the server's store, going on where a dropped connection left off.
#ifndef SDK_CLIENT_TRANSFERS_H_
#define SDK_CLIENT_TRANSFERS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "sdk/client/connection.h"
#include "sdk/client/retrier.h"

namespace smelt {

// What a job is doing, for a progress display. The strings last only for the callback.
struct Activity {
  // "hash", "upload" and "download", a private daemon's "read" and "write", or the step that the
  // server reports.
  std::string_view step;
  int64_t done_bytes = 0;
  int64_t total_bytes = 0;  // 0 for all but the first three
};
using ActivitySink = std::function<void(const Activity&)>;

// A private daemon is given paths instead of bytes, so inputs are hashed once and never copied.
class Transfers {
 public:
  Transfers(Connection& connection, Retrier& retry, ActivitySink on_activity)
      : connection_(connection), retry_(retry), on_activity_(std::move(on_activity)) {}

  // Names a file by its digest, and remembers it for UploadMissing.
  absl::StatusOr<v1::Blob> Offer(const std::string& path);
  absl::Status UploadMissing();
  void ForgetOffers() {
    blobs_.clear();
    paths_.clear();
  }

  // NotFound if the server no longer has it, and DataLoss if it came damaged.
  absl::Status Download(const v1::Blob& blob, const std::string& path);
  absl::StatusOr<std::string> Read(const v1::Blob& blob);

 private:
  absl::StatusOr<v1::Blob> HandOver(const std::string& path);
  absl::StatusOr<v1::Blob> Hash(const std::string& path);
  absl::Status Receive(const v1::Blob& blob, const ChunkSink& sink);
  absl::Status TryUploadMissing(bool resume);
  absl::Status Upload(const std::string& path, int64_t offset);

  Connection& connection_;
  Retrier& retry_;
  const ActivitySink on_activity_;
  std::map<std::string, v1::Blob> blobs_;     // by path
  std::map<std::string, std::string> paths_;  // by digest
};

}  // namespace smelt

#endif  // SDK_CLIENT_TRANSFERS_H_
