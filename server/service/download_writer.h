// Turns a blob's bytes into a download's messages, less what the caller has.
#ifndef SERVER_SERVICE_DOWNLOAD_WRITER_H_
#define SERVER_SERVICE_DOWNLOAD_WRITER_H_

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "sdk/support/chunker.h"
#include "server/service/metrics.h"
#include "smelt/v1/blobs.pb.h"

namespace smelt::server {

class DownloadWriter {
 public:
  // `write` returns false once the caller has gone.
  using Write = std::function<bool(const v1::DownloadResponse&)>;

  DownloadWriter(const v1::DownloadRequest& request, const Write& write, Metrics& metrics);

  // The whole blob passes through here, from its start, in pieces that fit a message.
  absl::Status Add(std::string_view bytes);
  absl::Status Finish();

 private:
  absl::Status AddChunk(uint64_t digest, std::string_view chunk);
  absl::Status AddData(std::string_view bytes);
  absl::Status Flush();

  const Write& write_;
  prometheus::Counter& sent_;
  prometheus::Counter& spared_;
  std::vector<uint64_t> held_;  // sorted
  size_t to_skip_;
  Chunker chunker_;
  v1::DownloadResponse message_;
};

}  // namespace smelt::server

#endif  // SERVER_SERVICE_DOWNLOAD_WRITER_H_
