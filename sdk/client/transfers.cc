#include "sdk/client/transfers.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/status/status_macros.h"
#include "sdk/support/chunker.h"

namespace smelt {

absl::StatusOr<v1::Blob> Transfers::Offer(const std::string& path) {
  if (const auto known = offers_.find(path); known != offers_.end()) return known->second.blob();
  ABSL_ASSIGN_OR_RETURN(Offered offered, connection_.is_private() ? HandOver(path) : Hash(path));
  paths_[offered.blob().sha256()] = path;
  return (offers_[path] = std::move(offered)).blob();
}

absl::StatusOr<Transfers::Offered> Transfers::HandOver(const std::string& path) {
  on_activity_({.step = "read"});
  v1::UploadRequest message;
  message.set_local_path(path);
  ABSL_ASSIGN_OR_RETURN(const v1::UploadResponse response,
                        connection_.Upload([&](const auto& send) { return send(message); }));
  Offered offered;
  *offered.mutable_blob() = response.blob();
  return offered;
}

ChunkSink Transfers::Reporting(std::string_view step, int64_t total_bytes) const {
  return [this, activity = Activity{step, 0, total_bytes}](std::string_view bytes) mutable {
    activity.done_bytes += std::ssize(bytes);
    on_activity_(activity);
    return connection_.options().stop.stop_requested() ? absl::CancelledError("cancelled")
                                                       : absl::OkStatus();
  };
}

// Cutting costs no time, as another thread hashes meanwhile.
absl::StatusOr<Transfers::Offered> Transfers::Hash(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const File file, File::Open(path, O_RDONLY));
  Offered offered;
  v1::Blob& blob = *offered.mutable_blob();
  Chunker chunker([&](uint64_t digest, std::string_view chunk) {
    if (std::cmp_less(offered.digests_size(), kMostChunks)) {
      offered.add_digests(digest);
      offered.add_sizes(chunk.size());
    }
    return absl::OkStatus();
  });
  const ChunkSink report = Reporting("hash", file.Size());
  Sha256 hash;
  ABSL_RETURN_IF_ERROR(hash.Update(file, [&](std::string_view bytes) -> absl::Status {
    blob.set_size(blob.size() + std::ssize(bytes));
    ABSL_RETURN_IF_ERROR(chunker.Add(bytes));
    return report(bytes);
  }));
  ABSL_RETURN_IF_ERROR(chunker.Finish());
  blob.set_sha256(hash.Finish());
  return offered;
}

absl::Status Transfers::UploadMissing() {
  if (offers_.empty() || connection_.is_private()) return absl::OkStatus();
  return retry_([this] {
    // The replica that holds the start of a blob need not be the one that gets the upload.
    absl::Status status = TryUploadMissing(/*resume=*/true);
    return absl::IsAborted(status) ? TryUploadMissing(/*resume=*/false) : status;
  });
}

absl::Status Transfers::TryUploadMissing(bool resume) {
  v1::FindMissingRequest request;
  for (const auto& [digest, path] : paths_) *request.add_blobs() = offers_[path].blob();
  ABSL_ASSIGN_OR_RETURN(const auto response, connection_.FindMissing(request));
  for (const v1::MissingBlob& missing : response.missing()) {
    const auto path = paths_.find(missing.blob().sha256());
    if (path == paths_.end()) return absl::InternalError("the server asks for an unknown file");
    const int64_t offset = resume ? missing.offset() : 0;
    absl::Status status = UploadChanges(path->second, offset);
    // The start that the server held may be what is wrong, and it has now dropped that.
    if (offset > 0 && absl::IsInvalidArgument(status)) return absl::AbortedError(status.message());
    ABSL_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

absl::Status Transfers::UploadChanges(const std::string& path, int64_t offset) {
  const Offered& offered = offers_[path];
  if (offered.blob().size() < kLeastChunkedBytes) return Upload(path, offset, {});
  // Whatever stops the offer, a whole upload either works or says why not.
  const absl::StatusOr<v1::OfferChunksResponse> answer = connection_.OfferChunks(offered);
  if (!answer.ok() || answer->held().empty()) return Upload(path, offset, {});
  absl::Status status = Upload(path, offset, answer->held());
  const bool has_bad_source =
      absl::IsNotFound(status) || absl::IsInvalidArgument(status) || absl::IsDataLoss(status);
  return has_bad_source ? Upload(path, 0, {}) : status;
}

absl::Status Transfers::Upload(const std::string& path, int64_t offset, const HeldParts& held) {
  const v1::Blob& blob = offers_[path].blob();
  v1::UploadRequest message;
  *message.mutable_blob() = blob;
  message.set_offset(offset);
  ABSL_ASSIGN_OR_RETURN(const File file, File::Open(path, O_RDONLY));
  const auto end_of = [](const v1::HeldPart& part) { return part.offset() + part.source().size(); };
  const auto source = [&](const auto& send) -> absl::Status {
    auto part = held.begin();
    int64_t done = offset;
    do {
      on_activity_({"upload", done, blob.size()});
      while (part != held.end() && end_of(*part) <= done) ++part;
      const int64_t stop = part == held.end() ? blob.size() : std::max(done, part->offset());
      ABSL_RETURN_IF_ERROR(
          file.ReadAt(done, std::min<size_t>(kChunkBytes, stop - done), *message.mutable_data()));
      done += std::ssize(message.data());
      if (part != held.end() && done == stop) {
        v1::BlobRange& copy = *message.mutable_copy() = part->source();
        copy.set_offset(copy.offset() + done - part->offset());
        copy.set_size(end_of(*part) - done);
        done = end_of(*part);
      }
      ABSL_RETURN_IF_ERROR(send(message));
      message.clear_blob();
      message.clear_copy();
    } while (done < blob.size());
    return absl::OkStatus();
  };
  return connection_.Upload(source).status();
}

absl::Status Transfers::Download(const v1::Blob& blob, const std::string& path,
                                 const std::vector<std::string>& similar) {
  unlink(path.c_str());  // left by an earlier attempt
  if (connection_.is_private()) return CopyOut(blob, path);
  const auto receive = [&](bool uses_local) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const File file, File::Open(path, O_WRONLY | O_CREAT | O_TRUNC));
    return Receive(blob, uses_local, WritingTo(file));
  };
  if (blob.size() < kLeastChunkedBytes) return receive(/*uses_local=*/false);
  for (const std::string& other : similar) {
    std::error_code ignored;
    const auto bytes = static_cast<int64_t>(std::filesystem::file_size(other, ignored));
    ABSL_RETURN_IF_ERROR(local_.Add(other, Reporting("compare", bytes)));
  }
  for (const auto& [other, offered] : offers_) local_.Add(other, offered);
  absl::Status status = receive(/*uses_local=*/true);
  // One of those files has changed meanwhile.
  return absl::IsDataLoss(status) ? receive(/*uses_local=*/false) : status;
}

absl::Status Transfers::CopyOut(const v1::Blob& blob, const std::string& path) {
  on_activity_({.step = "write"});
  v1::DownloadRequest request;
  *request.mutable_blob() = blob;
  request.set_local_path(path);
  return connection_.Download(request, [](const auto&) { return absl::OkStatus(); });
}

absl::StatusOr<std::string> Transfers::Read(const v1::Blob& blob) {
  std::string bytes;
  ABSL_RETURN_IF_ERROR(Receive(blob, /*uses_local=*/false, [&bytes](std::string_view chunk) {
    bytes += chunk;
    return absl::OkStatus();
  }));
  return bytes;
}

absl::Status Transfers::Receive(const v1::Blob& blob, bool uses_local, const ChunkSink& sink) {
  v1::DownloadRequest request;
  *request.mutable_blob() = blob;
  if (uses_local) local_.ListIn(request);
  Activity activity = {.step = "download", .total_bytes = blob.size()};
  Sha256 hash;
  const auto take = [&](std::string_view bytes) {
    activity.done_bytes += std::ssize(bytes);
    on_activity_(activity);
    return hash.Update(bytes, sink);
  };
  std::string chunk;
  ABSL_RETURN_IF_ERROR(retry_([&] {
    request.set_offset(activity.done_bytes);
    return connection_.Download(request, [&](const v1::DownloadResponse& message) -> absl::Status {
      ABSL_RETURN_IF_ERROR(take(message.data()));
      for (const uint64_t digest : message.held()) {
        ABSL_RETURN_IF_ERROR(local_.Read(digest, chunk));
        ABSL_RETURN_IF_ERROR(take(chunk));
      }
      return absl::OkStatus();
    });
  }));
  if (hash.Finish() == blob.sha256()) return absl::OkStatus();
  return absl::DataLossError("a file from the server does not have its digest");
}

}  // namespace smelt
