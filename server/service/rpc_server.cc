#include "server/service/rpc_server.h"

#include <fcntl.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/server_posix.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "grpc/health/v1/health.pb.h"
#include "sdk/support/address.h"
#include "server/service/blob_calls.h"
#include "server/service/daemon.h"
#include "server/service/gate.h"
#include "server/service/log.h"
#include "smelt/v1/blobs.grpc.pb.h"
#include "smelt/v1/service.grpc.pb.h"

namespace smelt::server {
namespace {

using grpc::ServerContext;

// Clients drop metadata over 8 KiB, and a byte may take three there. The result has the whole text.
constexpr size_t kLongestStatusMessage = 2000;
// A call takes a thread. These are for the calls that are no jobs, or join another's.
constexpr int kSpareThreads = 512;
constexpr int kKeepaliveMilliseconds = 30000;

std::string_view Shortened(std::string_view text) {
  size_t end = std::min(text.size(), kLongestStatusMessage);
  while (end > 0 && end < text.size() && (text[end] & 0xC0) == 0x80) --end;  // within a character
  return text.substr(0, end);
}

Credentials CredentialsOf(const ServerContext& context) {
  Credentials credentials;
  const auto& metadata = context.client_metadata();
  if (const auto found = metadata.find("authorization"); found != metadata.end()) {
    credentials.authorization.emplace(found->second.data(), found->second.size());
  }
  if (const auto peer = context.auth_context(); peer != nullptr && peer->IsPeerAuthenticated()) {
    auto names = peer->FindPropertyValues("x509_common_name");
    if (names.empty()) names = peer->GetPeerIdentity();  // its alternative names
    if (!names.empty()) credentials.certificate_name.assign(names[0].data(), names[0].size());
  }
  return credentials;
}

// What every call goes through.
struct Front {
  using Handler = absl::FunctionRef<absl::Status(const std::string& identity)>;

  grpc::Status Serve(const std::string& method, const ServerContext* context, Handler handler) {
    const absl::Time start = absl::Now();
    const absl::Status status = Admit(method, *context, handler);
    daemon.metrics().CountRequest(method, status.code(),
                                  absl::ToDoubleSeconds(absl::Now() - start));
    const bool is_job = method == "Optimize" || method == "Compile";  // which logs itself
    if (!status.ok() && (!is_job || absl::IsUnauthenticated(status))) {
      Log(Severity::kInfo, "call_failed",
          {{"method", method}, {"peer", context->peer()}, {"error", status.ToString()}});
    }
    return {static_cast<grpc::StatusCode>(status.code()), std::string(Shortened(status.message()))};
  }

  absl::Status Admit(const std::string& method, const ServerContext& context, Handler handler) {
    ABSL_ASSIGN_OR_RETURN(const std::string identity, daemon.Identify(CredentialsOf(context)));
    if (!gate.Enter(/*finishes_earlier_work=*/method == "Download")) {
      return absl::UnavailableError("the server is shutting down");
    }
    const absl::Cleanup leave = [this] { gate.Leave(); };
    return handler(identity);
  }

  Daemon& daemon;
  Gate gate;
};

class OptimizerService final : public v1::Optimizer::Service {
 public:
  explicit OptimizerService(Front& front) : front_(front), daemon_(front.daemon) {}

 private:
  using Events = grpc::ServerWriter<v1::JobEvent>;

  template <typename Request>
  grpc::Status RunJob(const char* method, ServerContext* context, const Request& request,
                      Events* events) {
    return front_.Serve(method, context, [&](const std::string& identity) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(JobRequest job, ToJobRequest(request, daemon_.config()));
      const Caller caller = {.identity = identity,
                             .has_gone = [context] { return context->IsCancelled(); },
                             .send = [events](const v1::JobEvent& event) { events->Write(event); }};
      return daemon_.RunJob(caller, std::move(job));
    });
  }

  grpc::Status Optimize(ServerContext* context, const v1::OptimizeRequest* request,
                        Events* events) override {
    return RunJob("Optimize", context, *request, events);
  }

  grpc::Status Compile(ServerContext* context, const v1::CompileRequest* request,
                       Events* events) override {
    return RunJob("Compile", context, *request, events);
  }

  grpc::Status Resolve(ServerContext* context, const v1::ResolveRequest* request,
                       v1::ResolveResponse* response) override {
    return front_.Serve("Resolve", context,
                        [&](const std::string&) { return daemon_.Resolve(*request, *response); });
  }

  grpc::Status Describe(ServerContext* context, const v1::DescribeRequest*,
                        v1::DescribeResponse* response) override {
    return front_.Serve("Describe", context, [&](const std::string& identity) {
      *response = daemon_.Describe(identity);
      return absl::OkStatus();
    });
  }

  Front& front_;
  Daemon& daemon_;
};

class BlobService final : public v1::Blobs::Service {
 public:
  explicit BlobService(Front& front) : front_(front) {}

 private:
  BlobCalls Calls(const std::string& identity) const {
    return {front_.daemon.config(), front_.daemon.store(), front_.daemon.metrics(), identity};
  }

  grpc::Status FindMissing(ServerContext* context, const v1::FindMissingRequest* request,
                           v1::FindMissingResponse* response) override {
    return front_.Serve("FindMissing", context, [&](const std::string& identity) {
      return Calls(identity).FindMissing(*request, *response);
    });
  }

  grpc::Status Upload(ServerContext* context, grpc::ServerReader<v1::UploadRequest>* reader,
                      v1::UploadResponse* response) override {
    return front_.Serve("Upload", context, [&](const std::string& identity) {
      return Calls(identity).Upload(
          [reader](v1::UploadRequest& next) { return reader->Read(&next); }, *response);
    });
  }

  grpc::Status Download(ServerContext* context, const v1::DownloadRequest* request,
                        grpc::ServerWriter<v1::DownloadResponse>* writer) override {
    return front_.Serve("Download", context, [&](const std::string& identity) {
      return Calls(identity).Download(
          *request, [writer](const v1::DownloadResponse& next) { return writer->Write(next); });
    });
  }

  Front& front_;
};

class AdminService final : public v1::Admin::Service {
 public:
  explicit AdminService(Front& front) : front_(front) {}

 private:
  grpc::Status Reload(ServerContext* context, const v1::ReloadRequest*,
                      v1::ReloadResponse* response) override {
    return front_.Serve("Reload", context, [&](const std::string& identity) -> absl::Status {
      Daemon& daemon = front_.daemon;
      if (std::ranges::count(daemon.config().admins, identity) == 0) {
        return absl::PermissionDeniedError("'" + identity + "' is not an admin of this server");
      }
      ABSL_RETURN_IF_ERROR(daemon.Reload());
      *response->mutable_plugins() = daemon.Describe(identity).catalog().plugins();
      return absl::OkStatus();
    });
  }

  Front& front_;
};

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> ServerCredentials(const Config& config) {
  if (config.tls_cert.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE);
  auto& own = options.pem_key_cert_pairs.emplace_back();
  ABSL_ASSIGN_OR_RETURN(own.cert_chain, ReadFile(config.tls_cert));
  ABSL_ASSIGN_OR_RETURN(own.private_key, ReadFile(config.tls_key));
  if (!config.tls_client_ca.empty()) {
    ABSL_ASSIGN_OR_RETURN(options.pem_root_certs, ReadFile(config.tls_client_ca));
    options.client_certificate_request = GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY;
  }
  return grpc::SslServerCredentials(options);
}

void Configure(grpc::ServerBuilder& builder, const Config& config) {
  // With SO_REUSEPORT, a second daemon on the port would take half the calls, and no one would
  // know.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(kRequestBytes);
  // Pings find a caller that vanished, whose job would otherwise run on.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMilliseconds);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kKeepaliveMilliseconds / 3);
  if (config.max_queue_length > 0) {
    const int64_t threads = config.workers + std::min<int64_t>(config.max_queue_length, 1 << 20);
    builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(threads + kSpareThreads));
  }
}

class GrpcServer final : public RpcServer {
 public:
  explicit GrpcServer(Daemon& daemon) : front_{daemon} {}
  ~GrpcServer() override {
    if (server_ != nullptr) server_->Shutdown(std::chrono::system_clock::now());
  }

  absl::Status Open(const File* connection) {
    const Config& config = front_.daemon.config();
    grpc::EnableDefaultHealthCheckService(true);
    google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    Configure(builder, config);
    builder.RegisterService(&optimizer_).RegisterService(&blobs_).RegisterService(&admin_);
    int port = 0;
    if (connection == nullptr) {
      ABSL_ASSIGN_OR_RETURN(auto credentials, ServerCredentials(config));
      builder.AddListeningPort(config.listen, std::move(credentials), &port);
    }
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) {
      return absl::UnavailableError(
          absl::StrCat(CannotListen(config.listen).message(),
                       config.tls_cert.empty() ? "" : ", or the TLS files are not a valid set"));
    }
    address_ = WithPort(config.listen, port);
    for (const char* service :
         {v1::Optimizer::service_full_name(), v1::Blobs::service_full_name()}) {
      server_->GetHealthCheckService()->SetServingStatus(service, true);
    }
    if (connection != nullptr) {
      fcntl(connection->descriptor(), F_SETFL, O_NONBLOCK);
      grpc::AddInsecureChannelFromFd(server_.get(),
                                     fcntl(connection->descriptor(), F_DUPFD_CLOEXEC, 0));
    }
    return absl::OkStatus();
  }

  const std::string& address() const override { return address_; }

  void StartDraining() override {
    server_->GetHealthCheckService()->Shutdown();
    front_.gate.Close();
  }

  bool Drained() const override { return front_.gate.Drained(); }

 private:
  Front front_;
  OptimizerService optimizer_{front_};
  BlobService blobs_{front_};
  AdminService admin_{front_};
  std::unique_ptr<grpc::Server> server_;
  std::string address_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(Daemon& daemon,
                                                            const File* connection) {
  auto server = std::make_unique<GrpcServer>(daemon);
  ABSL_RETURN_IF_ERROR(server->Open(connection));
  return server;
}

}  // namespace smelt::server
