#include "server/service/blob_calls.h"

#include <algorithm>
#include <vector>

#include "absl/status/status_macros.h"
#include "server/service/download_writer.h"
#include "server/service/job_request.h"
#include "server/service/metrics.h"
#include "server/store/chunk_index.h"

namespace smelt::server {
namespace {

// Keeps an answer within gRPC's default limit on a message.
constexpr size_t kMostHeldParts = 30'000;

absl::Status Copy(const File& file, const v1::BlobRange& range, const ChunkSink& sink) {
  if (range.offset() < 0 || range.size() < 0 || range.size() > file.Size() - range.offset()) {
    return absl::InvalidArgumentError("the range to copy lies outside its blob");
  }
  std::string bytes;
  for (int64_t done = 0; done < range.size(); done += std::ssize(bytes)) {
    const size_t count = std::min<size_t>(kChunkBytes, range.size() - done);
    ABSL_RETURN_IF_ERROR(file.ReadAt(range.offset() + done, count, bytes));
    ABSL_RETURN_IF_ERROR(sink(bytes));
  }
  return absl::OkStatus();
}

// A private daemon runs as its one caller, and so can reach no file that the caller cannot.
absl::Status AllowLocalPaths(const Config& config) {
  if (config.is_private) return absl::OkStatus();
  return absl::PermissionDeniedError("only a private daemon takes local paths");
}

}  // namespace

absl::StatusOr<v1::FindMissingResponse> BlobCalls::FindMissing(
    const v1::FindMissingRequest& request) const {
  v1::FindMissingResponse response;
  for (const v1::Blob& blob : request.blobs()) {
    absl::Status status = store.Find(identity, IdOf(blob));
    if (status.ok()) continue;
    if (!absl::IsNotFound(status)) return status;
    v1::MissingBlob& missing = *response.add_missing();
    *missing.mutable_blob() = blob;
    missing.set_offset(store.UploadOffset(identity, IdOf(blob)));
  }
  return response;
}

absl::StatusOr<v1::OfferChunksResponse> BlobCalls::OfferChunks(
    const v1::OfferChunksRequest& request) const {
  v1::OfferChunksResponse response;
  ABSL_RETURN_IF_ERROR(CheckModelBytes(request.blob().size(), config));
  if (request.digests_size() != request.sizes_size()) {
    return absl::InvalidArgumentError("each chunk needs a digest and a size");
  }
  std::vector<Chunk> chunks;
  int64_t total = 0;
  for (int i = 0; i < request.digests_size(); ++i) {
    total += chunks.emplace_back(request.digests(i), request.sizes(i)).size;
  }
  if (total > request.blob().size()) {
    return absl::InvalidArgumentError("the chunks are longer than their blob");
  }
  ABSL_ASSIGN_OR_RETURN(std::vector<HeldPart> parts,
                        server::OfferChunks(store, identity, IdOf(request.blob()), chunks));
  parts.resize(std::min(parts.size(), kMostHeldParts));
  for (const HeldPart& part : parts) {
    v1::HeldPart& held = *response.add_held();
    held.set_offset(part.offset);
    *held.mutable_source()->mutable_blob() = BlobOf(part.source);
    held.mutable_source()->set_offset(part.source_offset);
    held.mutable_source()->set_size(part.size);
  }
  return response;
}

absl::Status BlobCalls::Upload(const std::function<bool(v1::UploadRequest&)>& read,
                               v1::UploadResponse& response) const {
  v1::UploadRequest message;
  if (!read(message)) return absl::InvalidArgumentError("the upload is empty");
  if (!message.local_path().empty()) {
    ABSL_RETURN_IF_ERROR(AllowLocalPaths(config));
    ABSL_ASSIGN_OR_RETURN(const BlobId id, store.borrowed().Borrow(message.local_path()));
    *response.mutable_blob() = BlobOf(id);
    return absl::OkStatus();
  }
  const v1::Blob& blob = *response.mutable_blob() = message.blob();
  ABSL_RETURN_IF_ERROR(CheckModelBytes(blob.size(), config));
  prometheus::Counter& received = metrics.transfer_bytes.Add({{"direction", "upload"}});
  const auto source = [&](const ChunkSink& sink) -> absl::Status {
    do {
      received.Increment(message.data().size());
      ABSL_RETURN_IF_ERROR(sink(message.data()));
      if (!message.has_copy()) continue;
      ABSL_ASSIGN_OR_RETURN(const File other,
                            store.OpenBlob(identity, IdOf(message.copy().blob())));
      ABSL_RETURN_IF_ERROR(Copy(other, message.copy(), sink));
      metrics.spared_bytes.Add({{"direction", "upload"}}).Increment(message.copy().size());
    } while (read(message));
    return absl::OkStatus();
  };
  return store.Upload(identity, IdOf(blob), message.offset(), source);
}

absl::Status BlobCalls::Download(
    const v1::DownloadRequest& request,
    const std::function<bool(const v1::DownloadResponse&)>& write) const {
  if (!request.local_path().empty()) {
    ABSL_RETURN_IF_ERROR(AllowLocalPaths(config));
    return store.CopyOut(identity, IdOf(request.blob()), request.local_path(),
                         /*may_link=*/config.store_is_temporary);
  }
  if (request.offset() < 0 || request.offset() > request.blob().size()) {
    return absl::OutOfRangeError("the offset lies outside the blob");
  }
  DownloadWriter writer(request, write, metrics);
  ABSL_RETURN_IF_ERROR(store.Read(identity, IdOf(request.blob()),
                                  [&](std::string_view bytes) { return writer.Add(bytes); }));
  return writer.Finish();
}

}  // namespace smelt::server
