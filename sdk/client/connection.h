// The service's calls, one attempt each. Only this hides gRPC; Client adds what users need.
#ifndef SDK_CLIENT_CONNECTION_H_
#define SDK_CLIENT_CONNECTION_H_

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "smelt/v1/jobs.pb.h"

namespace smelt {

struct ServerOptions {
  // "HOST:PORT" or "unix:PATH". If empty, a private daemon runs for as long as the connection.
  std::string address;

  std::string token;
  bool tls = false;  // implied by any of the files
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;
  // Lets the token leave this machine without TLS, as behind a service mesh.
  bool allow_plaintext_token = false;
  // How long, in all, to wait for a server that went away.
  absl::Duration patience = absl::Seconds(60);

  // Of a private daemon. The program is smeltd beside the running one by default.
  std::string daemon_program;
  std::vector<std::string> plugin_dirs;
  // A store in place of its usual one, which the caller deletes afterwards.
  std::string temporary_store;

  // Cancels the calls, also on the server.
  std::stop_token stop;
};

class Connection {
 public:
  using EventSink = std::function<void(v1::JobEvent&)>;
  using JobSink = std::function<void(v1::Job&)>;
  using DownloadSink = std::function<absl::Status(const v1::DownloadResponse&)>;
  // Calls its argument with each message of an upload, and stops at the first error.
  using UploadSource =
      std::function<absl::Status(const std::function<absl::Status(const v1::UploadRequest&)>&)>;

  // Waits for no answer.
  static absl::StatusOr<std::unique_ptr<Connection>> Open(ServerOptions options);
  virtual ~Connection() = default;

  virtual const ServerOptions& options() const = 0;
  bool is_private() const { return options().address.empty(); }

  // Whether any call has got as far as a server.
  virtual bool has_reached_server() const = 0;
  // The next call dials afresh, and so may reach another replica.
  virtual void Redial() = 0;

  virtual absl::StatusOr<v1::DescribeResponse> Describe() = 0;
  virtual absl::StatusOr<v1::ResolveResponse> Resolve(const v1::ResolveRequest& request) = 0;
  virtual absl::StatusOr<v1::ReloadResponse> Reload() = 0;
  virtual absl::StatusOr<v1::FindMissingResponse> FindMissing(
      const v1::FindMissingRequest& request) = 0;
  virtual absl::StatusOr<v1::OfferChunksResponse> OfferChunks(
      const v1::OfferChunksRequest& request) = 0;
  virtual absl::StatusOr<v1::UploadResponse> Upload(const UploadSource& source) = 0;
  virtual absl::Status Download(const v1::DownloadRequest& request, const DownloadSink& sink) = 0;
  virtual absl::Status Run(const v1::OptimizeRequest& request, const EventSink& sink) = 0;
  virtual absl::Status Run(const v1::CompileRequest& request, const EventSink& sink) = 0;
  virtual absl::Status Run(const v1::InspectRequest& request, const EventSink& sink) = 0;

  virtual absl::StatusOr<v1::Job> SubmitJob(const v1::SubmitJobRequest& request) = 0;
  virtual absl::StatusOr<v1::Job> GetJob(const std::string& id) = 0;
  virtual absl::StatusOr<v1::ListJobsResponse> ListJobs(const v1::ListJobsRequest& request) = 0;
  virtual absl::StatusOr<v1::Job> WaitJob(const std::string& id, absl::Duration time) = 0;
  virtual absl::Status WatchJob(const std::string& id, const JobSink& sink) = 0;
  virtual absl::StatusOr<v1::Job> CancelJob(const std::string& id) = 0;
  virtual absl::Status DeleteJob(const std::string& id) = 0;
  // Once a stop is requested, this is the only call that still goes out. It waits only briefly.
  virtual void CancelJobOnStop(const std::string& id) = 0;
};

}  // namespace smelt

#endif  // SDK_CLIENT_CONNECTION_H_
