// One job's calls, from its model's files to its result's, with all their retries.
#ifndef SDK_CLIENT_JOB_RUN_H_
#define SDK_CLIENT_JOB_RUN_H_

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sdk/client/job.h"
#include "sdk/client/model_files.h"
#include "sdk/client/staging.h"

namespace smelt {

// Where a result's files go.
struct Landing {
  Staging* staging = nullptr;        // null to leave them on the server
  std::vector<std::string> similar;  // the files that they will replace
  std::string model_name;            // for an optimized model, whatever the server calls it
};

// Follows a job over dropped connections, until it is done.
absl::StatusOr<v1::Job> AwaitJob(Connection& connection, Retrier& retry, const std::string& id,
                                 const Connection::JobSink& on_change);

class JobRun {
 public:
  JobRun(Connection& connection, const Job& job, JobOutcome& outcome)
      : connection_(connection),
        job_(job),
        outcome_(outcome),
        retry_(connection),
        transfers_(connection, retry_, job.on_activity) {}

  // `request` needs only what is particular to its kind. A stop cancels the job.
  absl::Status Run(v1::SubmitJobRequest request, const ModelFiles& files, const Landing& landing);
  absl::StatusOr<v1::Job> Submit(v1::SubmitJobRequest request, const ModelFiles& files);
  absl::Status Fetch(const std::string& id, const Landing& landing);

  // Of each file of the result, by its name.
  const std::map<std::string, std::string>& digests() const { return digests_; }

 private:
  using Files = google::protobuf::RepeatedPtrField<v1::ResultFile>;

  // Completes the request and uploads its files for `use`, and again if one goes missing.
  absl::Status WithInputs(v1::SubmitJobRequest& request, const ModelFiles& files,
                          const std::function<absl::Status()>& use);
  absl::StatusOr<v1::JobOptions> Options();
  absl::Status MoveToFiles(const std::string& prefix,
                           google::protobuf::Map<std::string, v1::TensorData>& tensors);
  absl::StatusOr<v1::Model> Offer(const ModelFiles& files);

  // These give the job's own status, unless a call fails.
  absl::Status RunToEnd(v1::SubmitJobRequest& request, v1::JobResult& result);
  absl::Status Call(v1::SubmitJobRequest& request, v1::JobResult& result);
  void Report(const v1::Progress& progress) const;

  absl::Status Collect(absl::Status status, const v1::JobResult& result, const Landing& landing);
  absl::Status FetchDetails(const v1::JobResult& result);
  absl::Status FetchFiles(const Files& files, Staging& staging,
                          const std::vector<std::string>& similar);

  Connection& connection_;
  const Job& job_;
  JobOutcome& outcome_;
  Retrier retry_;
  Transfers transfers_;
  std::optional<TemporaryPath> inputs_folder_;
  std::map<std::string, std::string> inputs_;  // paths, by location
  std::map<std::string, std::string> digests_;
};

}  // namespace smelt

#endif  // SDK_CLIENT_JOB_RUN_H_
