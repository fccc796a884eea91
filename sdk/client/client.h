// Smelt's C++ client: from a model's files to a result's files.
//
//   ABSL_ASSIGN_OR_RETURN(Client client, Client::Connect({.address = "localhost:7433"}));
//   JobOutcome outcome = client.Compile({.model = "bert.onnx", .output = "bert"}, "cpu");
//
// It recovers by itself from an evicted blob, a dropped connection and a restarted server.
#ifndef SDK_CLIENT_CLIENT_H_
#define SDK_CLIENT_CLIENT_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sdk/client/connection.h"
#include "sdk/client/job.h"
#include "sdk/client/target.h"

namespace smelt {

// For one thread at a time.
class Client {
 public:
  static absl::StatusOr<Client> Connect(ServerOptions options);

  JobOutcome Optimize(const Job& job);
  JobOutcome Compile(const Job& job, std::string_view target);
  // Writes nothing: the report's `inspection` is the result.
  JobOutcome Inspect(const Job& job, std::string_view target);

  // These leave a job to the server, and write nothing. `job.output` may be empty.
  absl::StatusOr<v1::Job> SubmitOptimize(const Job& job);
  absl::StatusOr<v1::Job> SubmitCompile(const Job& job, std::string_view target);
  // Waits for a job, and writes its result to `job.output`, or nowhere if that is empty. The
  // model and the options do not matter. A stop leaves the job running.
  JobOutcome Fetch(const std::string& id, const Job& job);

  absl::StatusOr<v1::Job> GetJob(const std::string& id);
  // The newest first. 0 means all.
  absl::StatusOr<std::vector<v1::Job>> ListJobs(size_t most);
  // Returns the job when it is done, or the time is up.
  absl::StatusOr<v1::Job> WaitJob(const std::string& id, absl::Duration time);
  absl::StatusOr<v1::Job> WatchJob(const std::string& id, const Connection::JobSink& on_change);
  absl::StatusOr<v1::Job> CancelJob(const std::string& id);
  absl::Status DeleteJob(const std::string& id);

  // What a job would run. `target` is empty for Optimize.
  absl::StatusOr<v1::JobOptions> Resolve(const v1::JobOptions& options, std::string_view target);
  absl::StatusOr<v1::DescribeResponse> Describe();
  absl::StatusOr<v1::ReloadResponse> Reload();

 private:
  explicit Client(std::unique_ptr<Connection> connection) : connection_(std::move(connection)) {}

  std::unique_ptr<Connection> connection_;
};

}  // namespace smelt

#endif  // SDK_CLIENT_CLIENT_H_
