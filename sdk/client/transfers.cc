#include "sdk/client/transfers.h"

#include <fcntl.h>
#include <unistd.h>

#include "absl/status/status_macros.h"

namespace smelt {

absl::StatusOr<v1::Blob> Transfers::Offer(const std::string& path) {
  if (const auto known = blobs_.find(path); known != blobs_.end()) return known->second;
  ABSL_ASSIGN_OR_RETURN(v1::Blob blob, connection_.is_private() ? HandOver(path) : Hash(path));
  paths_[blob.sha256()] = path;
  return blobs_[path] = blob;
}

absl::StatusOr<v1::Blob> Transfers::HandOver(const std::string& path) {
  on_activity_({.step = "read"});
  v1::UploadRequest message;
  message.set_local_path(path);
  ABSL_ASSIGN_OR_RETURN(const v1::UploadResponse response,
                        connection_.Upload([&](const auto& send) { return send(message); }));
  return response.blob();
}

absl::StatusOr<v1::Blob> Transfers::Hash(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const File file, File::Open(path, O_RDONLY));
  Activity activity = {.step = "hash", .total_bytes = file.Size()};
  Sha256 hash;
  ABSL_RETURN_IF_ERROR(hash.Update(file, [&](std::string_view chunk) {
    activity.done_bytes += std::ssize(chunk);
    on_activity_(activity);
    return connection_.options().stop.stop_requested() ? absl::CancelledError("cancelled")
                                                       : absl::OkStatus();
  }));
  v1::Blob blob;
  blob.set_sha256(hash.Finish());
  blob.set_size(activity.done_bytes);
  return blob;
}

absl::Status Transfers::UploadMissing() {
  if (blobs_.empty() || connection_.is_private()) return absl::OkStatus();
  return retry_([this] {
    // The replica that holds the start of a blob need not be the one that gets the upload.
    absl::Status status = TryUploadMissing(/*resume=*/true);
    return absl::IsAborted(status) ? TryUploadMissing(/*resume=*/false) : status;
  });
}

absl::Status Transfers::TryUploadMissing(bool resume) {
  v1::FindMissingRequest request;
  for (const auto& [digest, path] : paths_) *request.add_blobs() = blobs_[path];
  ABSL_ASSIGN_OR_RETURN(const auto response, connection_.FindMissing(request));
  for (const v1::MissingBlob& missing : response.missing()) {
    const auto path = paths_.find(missing.blob().sha256());
    if (path == paths_.end()) return absl::InternalError("the server asks for an unknown file");
    const int64_t offset = resume ? missing.offset() : 0;
    absl::Status status = Upload(path->second, offset);
    // The start that the server held may be what is wrong, and it has now dropped that.
    if (offset > 0 && absl::IsInvalidArgument(status)) return absl::AbortedError(status.message());
    ABSL_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

absl::Status Transfers::Upload(const std::string& path, int64_t offset) {
  const v1::Blob& blob = blobs_[path];
  v1::UploadRequest message;
  *message.mutable_blob() = blob;
  message.set_offset(offset);
  Activity activity = {"upload", offset, blob.size()};
  ABSL_ASSIGN_OR_RETURN(const File file, File::Open(path, O_RDONLY));
  ABSL_RETURN_IF_ERROR(file.Seek(offset));
  const auto source = [&](const auto& send) -> absl::Status {
    do {
      on_activity_(activity);
      ABSL_RETURN_IF_ERROR(file.Read(kChunkBytes, *message.mutable_data()));
      ABSL_RETURN_IF_ERROR(send(message));
      activity.done_bytes += std::ssize(message.data());
      message.clear_blob();
    } while (message.data().size() == kChunkBytes);
    return absl::OkStatus();
  };
  return connection_.Upload(source).status();
}

absl::Status Transfers::Download(const v1::Blob& blob, const std::string& path) {
  unlink(path.c_str());  // left by an earlier attempt
  if (!connection_.is_private()) {
    ABSL_ASSIGN_OR_RETURN(const File file, File::Open(path, O_WRONLY | O_CREAT));
    return Receive(blob, WritingTo(file));
  }
  on_activity_({.step = "write"});
  v1::DownloadRequest request;
  *request.mutable_blob() = blob;
  request.set_local_path(path);
  return connection_.Download(request, [](std::string_view) { return absl::OkStatus(); });
}

absl::StatusOr<std::string> Transfers::Read(const v1::Blob& blob) {
  std::string bytes;
  ABSL_RETURN_IF_ERROR(Receive(blob, [&bytes](std::string_view chunk) {
    bytes += chunk;
    return absl::OkStatus();
  }));
  return bytes;
}

absl::Status Transfers::Receive(const v1::Blob& blob, const ChunkSink& sink) {
  v1::DownloadRequest request;
  *request.mutable_blob() = blob;
  Activity activity = {.step = "download", .total_bytes = blob.size()};
  Sha256 hash;
  ABSL_RETURN_IF_ERROR(retry_([&] {
    request.set_offset(activity.done_bytes);
    return connection_.Download(request, [&](std::string_view chunk) {
      hash.Update(chunk);
      activity.done_bytes += std::ssize(chunk);
      on_activity_(activity);
      return sink(chunk);
    });
  }));
  if (hash.Finish() == blob.sha256()) return absl::OkStatus();
  return absl::DataLossError("a file from the server does not have its digest");
}

}  // namespace smelt
