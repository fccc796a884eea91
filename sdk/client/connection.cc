#include "sdk/client/connection.h"

#include <fcntl.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/grpcpp.h>
#include <sys/wait.h>

#include <cerrno>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sdk/support/address.h"
#include "sdk/support/process.h"
#include "smelt/v1/blobs.grpc.pb.h"
#include "smelt/v1/jobs.grpc.pb.h"
#include "smelt/v1/service.grpc.pb.h"

namespace smelt {
namespace {

constexpr int kLargestMessage = 64 << 20;
constexpr int kKeepaliveMilliseconds = 30000;
constexpr int kExitMilliseconds = 100;
constexpr std::chrono::seconds kLastCallTime(2);

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> Credentials(
    const ServerOptions& options) {
  grpc::SslCredentialsOptions files;
  bool tls = options.tls;
  for (const auto& [path, pem] : {std::pair{&options.tls_ca, &files.pem_root_certs},
                                  {&options.tls_cert, &files.pem_cert_chain},
                                  {&options.tls_key, &files.pem_private_key}}) {
    if (path->empty()) continue;
    ABSL_ASSIGN_OR_RETURN(*pem, ReadFile(*path));
    tls = true;
  }
  if (files.pem_cert_chain.empty() != files.pem_private_key.empty()) {
    return absl::InvalidArgumentError("a client certificate and its key go together");
  }
  if (std::ranges::any_of(options.token, [](char c) { return c <= ' ' || c > '~'; })) {
    return absl::InvalidArgumentError("a token is one word of printable ASCII");
  }
  if (tls) return grpc::SslCredentials(files);
  if (!options.token.empty() && !options.allow_plaintext_token &&
      !IsLocalAddress(options.address)) {
    return absl::FailedPreconditionError(
        absl::StrCat("the token would travel to ", options.address,
                     " unencrypted; use TLS, or allow a plaintext token"));
  }
  return grpc::InsecureChannelCredentials();
}

grpc::ChannelArguments Arguments() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kLargestMessage);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMilliseconds);
  // Or a new channel would inherit the old one's connection, and its backoff.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // The Client retries whole steps, so gRPC need not hold on to what it has sent.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  return arguments;
}

template <typename Request>
Request About(const std::string& id) {
  Request request;
  request.set_id(id);
  return request;
}

class Call {
 public:
  explicit Call(const ServerOptions& options) : on_stop_(options.stop, [this] { Cancel(); }) {
    if (!options.token.empty()) context_.AddMetadata("authorization", "Bearer " + options.token);
  }
  grpc::ClientContext* context() { return &context_; }
  void Cancel() { context_.TryCancel(); }

 private:
  grpc::ClientContext context_;
  std::stop_callback<std::function<void()>> on_stop_;
};

class GrpcConnection final : public Connection {
 public:
  explicit GrpcConnection(ServerOptions options) : options_(std::move(options)) {}
  ~GrpcConnection() override {
    if (daemon_ != nullptr) daemon_->Stop();
  }

  absl::Status Dial() {
    ABSL_ASSIGN_OR_RETURN(credentials_, Credentials(options_));
    Redial();
    return absl::OkStatus();
  }

  // A socket pair needs no name, no port and no waiting, and no one else can connect to it.
  absl::Status StartDaemon() {
    std::vector<std::string> command = {
        options_.daemon_program.empty() ? ProgramFolder() + "/smeltd" : options_.daemon_program,
        "--private"};
    for (const std::string& folder : options_.plugin_dirs) {
      command.push_back("--plugin-dir=" + folder);
    }
    if (!options_.temporary_store.empty()) {
      command.insert(command.end(), {"--temporary", "--store=" + options_.temporary_store});
    }
    ABSL_ASSIGN_OR_RETURN(daemon_, ChildProcess::Start(std::move(command)));
    options_.token.clear();
    const int socket = fcntl(daemon_->socket().descriptor(), F_DUPFD_CLOEXEC, 0);
    fcntl(socket, F_SETFL, O_NONBLOCK);
    channel_ = grpc::CreateCustomInsecureChannelFromFd("private", socket, Arguments());
    return absl::OkStatus();
  }

  const ServerOptions& options() const override { return options_; }
  bool has_reached_server() const override { return has_reached_server_; }
  void Redial() override {
    if (is_private()) return;
    channel_ = grpc::CreateCustomChannel(options_.address, credentials_, Arguments());
  }

  absl::StatusOr<v1::DescribeResponse> Describe() override {
    return Unary(&v1::Optimizer::Stub::Describe, v1::DescribeRequest());
  }
  absl::StatusOr<v1::ResolveResponse> Resolve(const v1::ResolveRequest& request) override {
    return Unary(&v1::Optimizer::Stub::Resolve, request);
  }
  absl::StatusOr<v1::ReloadResponse> Reload() override {
    return Unary(&v1::Admin::Stub::Reload, v1::ReloadRequest());
  }
  absl::StatusOr<v1::FindMissingResponse> FindMissing(
      const v1::FindMissingRequest& request) override {
    return Unary(&v1::Blobs::Stub::FindMissing, request);
  }
  absl::StatusOr<v1::OfferChunksResponse> OfferChunks(
      const v1::OfferChunksRequest& request) override {
    return Unary(&v1::Blobs::Stub::OfferChunks, request);
  }

  absl::StatusOr<v1::UploadResponse> Upload(const UploadSource& source) override {
    Call call(options_);
    v1::UploadResponse response;
    const auto writer = v1::Blobs::Stub(channel_).Upload(call.context(), &response);
    bool open = true;
    absl::Status sent = source([&](const v1::UploadRequest& message) {
      open = writer->Write(message);
      return open ? absl::OkStatus() : absl::CancelledError();
    });
    if (!sent.ok() && open) {
      call.Cancel();
      writer->Finish();
      return sent;
    }
    writer->WritesDone();
    ABSL_RETURN_IF_ERROR(Convert(writer->Finish()));
    return response;
  }

  absl::Status Download(const v1::DownloadRequest& request, const DownloadSink& sink) override {
    return Stream(&v1::Blobs::Stub::Download, request, sink);
  }
  absl::Status Run(const v1::OptimizeRequest& request, const EventSink& sink) override {
    return Stream(&v1::Optimizer::Stub::Optimize, request, Unfailing(sink));
  }
  absl::Status Run(const v1::CompileRequest& request, const EventSink& sink) override {
    return Stream(&v1::Optimizer::Stub::Compile, request, Unfailing(sink));
  }
  absl::Status Run(const v1::InspectRequest& request, const EventSink& sink) override {
    return Stream(&v1::Optimizer::Stub::Inspect, request, Unfailing(sink));
  }

  absl::StatusOr<v1::Job> SubmitJob(const v1::SubmitJobRequest& request) override {
    return Unary(&v1::Jobs::Stub::SubmitJob, request);
  }
  absl::StatusOr<v1::Job> GetJob(const std::string& id) override {
    return Unary(&v1::Jobs::Stub::GetJob, About<v1::GetJobRequest>(id));
  }
  absl::StatusOr<v1::ListJobsResponse> ListJobs(const v1::ListJobsRequest& request) override {
    return Unary(&v1::Jobs::Stub::ListJobs, request);
  }
  absl::StatusOr<v1::Job> WaitJob(const std::string& id, absl::Duration time) override {
    auto request = About<v1::WaitJobRequest>(id);
    const timespec parts = absl::ToTimespec(std::max(time, absl::ZeroDuration()));
    request.mutable_timeout()->set_seconds(parts.tv_sec);
    request.mutable_timeout()->set_nanos(static_cast<int32_t>(parts.tv_nsec));
    return Unary(&v1::Jobs::Stub::WaitJob, request);
  }
  absl::Status WatchJob(const std::string& id, const JobSink& sink) override {
    return Stream(&v1::Jobs::Stub::WatchJob, About<v1::WatchJobRequest>(id), Unfailing(sink));
  }
  absl::StatusOr<v1::Job> CancelJob(const std::string& id) override {
    return Unary(&v1::Jobs::Stub::CancelJob, About<v1::CancelJobRequest>(id));
  }
  absl::Status DeleteJob(const std::string& id) override {
    return Unary(&v1::Jobs::Stub::DeleteJob, About<v1::DeleteJobRequest>(id)).status();
  }
  void CancelJobOnStop(const std::string& id) override {
    Call call({.token = options_.token});
    call.context()->set_deadline(std::chrono::system_clock::now() + kLastCallTime);
    v1::Job job;
    v1::Jobs::Stub(channel_).CancelJob(call.context(), About<v1::CancelJobRequest>(id), &job);
  }

 private:
  template <typename Message>
  static std::function<absl::Status(Message&)> Unfailing(
      const std::function<void(Message&)>& sink) {
    return [&sink](Message& message) {
      sink(message);
      return absl::OkStatus();
    };
  }

  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Unary(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                              Response*),
                                 const Request& request) {
    Call call(options_);
    Stub stub(channel_);
    Response response;
    ABSL_RETURN_IF_ERROR(Convert((stub.*method)(call.context(), request, &response)));
    return response;
  }

  template <typename Stub, typename Request, typename Response, typename Sink>
  absl::Status Stream(std::unique_ptr<grpc::ClientReader<Response>> (Stub::*method)(
                          grpc::ClientContext*, const Request&),
                      const Request& request, const Sink& sink) {
    Call call(options_);
    Stub stub(channel_);
    const auto reader = (stub.*method)(call.context(), request);
    absl::Status taken;
    for (Response message; reader->Read(&message);) {
      has_reached_server_ = true;
      if (taken.ok()) taken = sink(message);
      if (!taken.ok()) call.Cancel();
    }
    taken.Update(Convert(reader->Finish()));
    return taken;
  }

  // It has said more on standard error.
  absl::Status WhyDaemonStopped() {
    const int status = daemon_->Stop();
    if (WIFEXITED(status) && WEXITSTATUS(status) == kExitForFullDisk) {
      errno = ENOSPC;
      return FileError("start", "the private daemon");
    }
    return absl::InternalError("the private daemon stopped");
  }

  absl::Status Convert(const grpc::Status& status) {
    const auto code = static_cast<absl::StatusCode>(status.error_code());
    if (options_.stop.stop_requested()) return absl::CancelledError("cancelled");
    // A server that shuts down cancels the calls that are left.
    if (code != absl::StatusCode::kUnavailable && code != absl::StatusCode::kCancelled) {
      has_reached_server_ = true;
      return {code, status.error_message()};
    }
    if (is_private()) {
      return WaitForHangUp(daemon_->socket(), kExitMilliseconds)
                 ? WhyDaemonStopped()
                 : absl::Status(code, status.error_message());
    }
    has_reached_server_ |= channel_->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY;
    return absl::UnavailableError(absl::StrCat("the server at ", options_.address,
                                               " is unavailable: ", status.error_message()));
  }

  ServerOptions options_;
  std::unique_ptr<ChildProcess> daemon_;
  std::shared_ptr<grpc::ChannelCredentials> credentials_;
  std::shared_ptr<grpc::Channel> channel_;
  bool has_reached_server_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Connection>> Connection::Open(ServerOptions options) {
  auto connection = std::make_unique<GrpcConnection>(std::move(options));
  ABSL_RETURN_IF_ERROR(connection->is_private() ? connection->StartDaemon() : connection->Dial());
  return connection;
}

}  // namespace smelt
