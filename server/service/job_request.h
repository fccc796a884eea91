// What Optimize, Compile and Inspect have in common, checked and in one canonical form.
#ifndef SERVER_SERVICE_JOB_REQUEST_H_
#define SERVER_SERVICE_JOB_REQUEST_H_

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/service/config.h"
#include "server/store/store.h"
#include "smelt/v1/jobs.pb.h"

namespace smelt::server {

struct JobRequest {
  BlobId model;
  std::optional<std::string> model_data;  // if it came in the request
  bool model_is_text = false;
  std::map<std::string, BlobId> external_data;
  std::string target;
  v1::JobOptions options;
  std::string output_name;
  bool no_cache = false;
  bool only_inspects = false;
  v1::Tracking tracking;
  std::optional<v1::MeasureOptions> measure;

  // The files that did not come in the request.
  std::vector<BlobId> InputBlobs() const;
};

inline BlobId IdOf(const v1::Blob& blob) { return {blob.sha256(), blob.size()}; }

inline v1::Blob BlobOf(const BlobId& id) {
  v1::Blob blob;
  blob.set_sha256(id.sha256);
  blob.set_size(id.size);
  return blob;
}

// These leave the options unresolved.
absl::StatusOr<JobRequest> ToJobRequest(const v1::OptimizeRequest& request, const Config& config);
absl::StatusOr<JobRequest> ToJobRequest(const v1::CompileRequest& request, const Config& config);
absl::StatusOr<JobRequest> ToJobRequest(const v1::InspectRequest& request, const Config& config);
absl::StatusOr<JobRequest> ToJobRequest(const v1::SubmitJobRequest& request, const Config& config);

absl::Status CheckModelBytes(int64_t bytes, const Config& config);

// A digest of all that decides the files and the report. `fingerprint` stands for the code that
// will run.
std::string CacheKey(const JobRequest& resolved, std::string_view fingerprint);

}  // namespace smelt::server

#endif  // SERVER_SERVICE_JOB_REQUEST_H_
