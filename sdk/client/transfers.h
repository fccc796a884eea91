// Moves files to and from the server's store, going on where a dropped connection left off, and
// leaving out the chunks that the other side has.
#ifndef SDK_CLIENT_TRANSFERS_H_
#define SDK_CLIENT_TRANSFERS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sdk/client/connection.h"
#include "sdk/client/local_chunks.h"
#include "sdk/client/retrier.h"

namespace smelt {

// What a job is doing, for a progress display. The strings last only for the callback.
struct Activity {
  // "hash", "upload", "compare" and "download", a private daemon's "read" and "write", or the step
  // that the server reports.
  std::string_view step;
  int64_t done_bytes = 0;
  int64_t total_bytes = 0;  // 0 for all but the first four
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
    offers_.clear();
    paths_.clear();
    local_ = {};
  }

  // NotFound if the server no longer has it, and DataLoss if it came damaged.
  // It takes what it can from the offered files, and from those that may be `similar`.
  absl::Status Download(const v1::Blob& blob, const std::string& path,
                        const std::vector<std::string>& similar);
  absl::StatusOr<std::string> Read(const v1::Blob& blob);

 private:
  using Offered = v1::OfferChunksRequest;  // a small file has no chunks
  using HeldParts = google::protobuf::RepeatedPtrField<v1::HeldPart>;

  absl::StatusOr<Offered> HandOver(const std::string& path);
  absl::StatusOr<Offered> Hash(const std::string& path);
  // Reports the progress of reading a file, and ends it on a stop.
  ChunkSink Reporting(std::string_view step, int64_t total_bytes) const;
  absl::Status TryUploadMissing(bool resume);
  absl::Status UploadChanges(const std::string& path, int64_t offset);
  absl::Status Upload(const std::string& path, int64_t offset, const HeldParts& held);
  absl::Status CopyOut(const v1::Blob& blob, const std::string& path);
  absl::Status Receive(const v1::Blob& blob, bool uses_local, const ChunkSink& sink);

  Connection& connection_;
  Retrier& retry_;
  const ActivitySink on_activity_;
  std::map<std::string, Offered> offers_;     // by path
  std::map<std::string, std::string> paths_;  // by digest
  LocalChunks local_;
};

}  // namespace smelt

#endif  // SDK_CLIENT_TRANSFERS_H_
