#include "server/service/download_writer.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "sdk/support/sha256.h"

namespace smelt::server {
namespace {

// Few enough that the caller copies them while the next are found.
constexpr int kHeldInMessage = 32;

}  // namespace

DownloadWriter::DownloadWriter(const v1::DownloadRequest& request, const Write& write,
                               Metrics& metrics)
    : write_(write),
      sent_(metrics.transfer_bytes.Add({{"direction", "download"}})),
      spared_(metrics.spared_bytes.Add({{"direction", "download"}})),
      held_(request.held().begin(), request.held().end()),
      to_skip_(request.offset()),
      chunker_(std::bind_front(&DownloadWriter::AddChunk, this)) {
  std::ranges::sort(held_);
}

absl::Status DownloadWriter::Add(std::string_view bytes) {
  return held_.empty() ? AddData(bytes) : chunker_.Add(bytes);
}

absl::Status DownloadWriter::Finish() {
  ABSL_RETURN_IF_ERROR(chunker_.Finish());
  return Flush();
}

absl::Status DownloadWriter::AddChunk(uint64_t digest, std::string_view chunk) {
  if (to_skip_ > 0 || !std::ranges::binary_search(held_, digest)) return AddData(chunk);
  spared_.Increment(chunk.size());
  message_.add_held(digest);
  return message_.held_size() < kHeldInMessage ? absl::OkStatus() : Flush();
}

absl::Status DownloadWriter::AddData(std::string_view bytes) {
  const size_t skipped = std::min(to_skip_, bytes.size());
  to_skip_ -= skipped;
  bytes.remove_prefix(skipped);
  if (message_.held_size() > 0 || message_.data().size() + bytes.size() > kChunkBytes) {
    ABSL_RETURN_IF_ERROR(Flush());
  }
  message_.mutable_data()->append(bytes);
  return absl::OkStatus();
}

absl::Status DownloadWriter::Flush() {
  if (message_.data().empty() && message_.held().empty()) return absl::OkStatus();
  sent_.Increment(message_.data().size());
  const bool is_open = write_(message_);
  message_.Clear();
  return is_open ? absl::OkStatus() : absl::CancelledError("the caller has gone");
}

}  // namespace smelt::server
