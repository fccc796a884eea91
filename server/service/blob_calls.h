// The Blobs service for one caller, without the transport.
#ifndef SERVER_SERVICE_BLOB_CALLS_H_
#define SERVER_SERVICE_BLOB_CALLS_H_

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "server/service/config.h"
#include "server/store/store.h"
#include "smelt/v1/blobs.pb.h"

namespace smelt::server {

struct Metrics;

struct BlobCalls {
  absl::StatusOr<v1::FindMissingResponse> FindMissing(const v1::FindMissingRequest& request) const;
  absl::StatusOr<v1::OfferChunksResponse> OfferChunks(const v1::OfferChunksRequest& request) const;
  // `read` and `write` return false at the end of their stream.
  absl::Status Upload(const std::function<bool(v1::UploadRequest&)>& read,
                      v1::UploadResponse& response) const;
  absl::Status Download(const v1::DownloadRequest& request,
                        const std::function<bool(const v1::DownloadResponse&)>& write) const;

  const Config& config;
  Store& store;
  Metrics& metrics;
  const std::string& identity;
};

}  // namespace smelt::server

#endif  // SERVER_SERVICE_BLOB_CALLS_H_
