#include "server/service/blob_calls.h"

#include <fcntl.h>

#include <algorithm>

#include "absl/status/status_macros.h"
#include "server/service/job_request.h"
#include "server/service/metrics.h"

namespace smelt::server {
namespace {

// A private daemon runs as its one caller, and so can reach no file that the caller cannot.
absl::Status CheckLocalPath(const std::string& path, const Config& config) {
  if (path.empty() || config.is_private) return absl::OkStatus();
  return absl::PermissionDeniedError("only a private daemon takes local paths");
}

}  // namespace

absl::Status BlobCalls::FindMissing(const v1::FindMissingRequest& request,
                                    v1::FindMissingResponse& response) const {
  for (const v1::Blob& blob : request.blobs()) {
    absl::Status status = store.Find(identity, IdOf(blob));
    if (status.ok()) continue;
    if (!absl::IsNotFound(status)) return status;
    v1::MissingBlob& missing = *response.add_missing();
    *missing.mutable_blob() = blob;
    missing.set_offset(store.UploadOffset(identity, IdOf(blob)));
  }
  return absl::OkStatus();
}

absl::Status BlobCalls::Upload(const std::function<bool(v1::UploadRequest&)>& read) const {
  v1::UploadRequest message;
  if (!read(message)) return absl::InvalidArgumentError("the upload is empty");
  ABSL_RETURN_IF_ERROR(CheckLocalPath(message.local_path(), config));
  ABSL_RETURN_IF_ERROR(CheckModelBytes(message.blob().size(), config));
  prometheus::Counter& received = metrics.transfer_bytes.Add({{"direction", "upload"}});
  return store.Upload(identity, IdOf(message.blob()), message.offset(),
                      [&](BlobWriter& writer) -> absl::Status {
                        if (!message.local_path().empty()) {
                          return writer.AppendFile(message.local_path());
                        }
                        do {
                          received.Increment(message.data().size());
                          ABSL_RETURN_IF_ERROR(writer.Append(message.data()));
                        } while (read(message));
                        return absl::OkStatus();
                      });
}

absl::Status BlobCalls::Download(
    const v1::DownloadRequest& request,
    const std::function<bool(const v1::DownloadResponse&)>& write) const {
  ABSL_RETURN_IF_ERROR(CheckLocalPath(request.local_path(), config));
  if (request.offset() < 0 || request.offset() > request.blob().size()) {
    return absl::OutOfRangeError("the offset lies outside the blob");
  }
  File file;
  if (!request.local_path().empty()) {
    ABSL_ASSIGN_OR_RETURN(file, File::Open(request.local_path(), O_WRONLY | O_CREAT | O_EXCL));
  }
  prometheus::Counter& sent = metrics.transfer_bytes.Add({{"direction", "download"}});
  size_t to_skip = request.offset();
  v1::DownloadResponse message;
  return store.Read(identity, IdOf(request.blob()), [&](std::string_view chunk) {
    const size_t skipped = std::min(to_skip, chunk.size());
    to_skip -= skipped;
    chunk.remove_prefix(skipped);
    if (chunk.empty()) return absl::OkStatus();
    if (!request.local_path().empty()) return file.Write(chunk);
    sent.Increment(chunk.size());
    message.set_data(chunk);
    return write(message) ? absl::OkStatus() : absl::CancelledError("the caller has gone");
  });
}

}  // namespace smelt::server
