#include "server/service/rpc_server.h"

#include <fcntl.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/server_posix.h>

#include "absl/status/status_macros.h"
#include "grpc/health/v1/health.pb.h"
#include "sdk/support/address.h"
#include "server/service/daemon.h"
#include "server/service/methods.h"
#include "server/service/public_calls.h"
#include "smelt/v1/blobs.grpc.pb.h"
#include "smelt/v1/jobs.grpc.pb.h"
#include "smelt/v1/service.grpc.pb.h"

namespace smelt::server {
namespace {

constexpr int kKeepaliveMilliseconds = 30000;
constexpr int kIdleConnectionMilliseconds = 600000;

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

void Configure(grpc::ServerBuilder& builder, Front& front) {
  // With SO_REUSEPORT, a second daemon on the port would take half the calls, and no one would
  // know.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(kRequestBytes);
  // Pings find a caller that vanished, whose job would otherwise run on.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMilliseconds);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kKeepaliveMilliseconds / 3);
  if (!front.daemon.config().is_private) {
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, kIdleConnectionMilliseconds);
  }
  TrackPublicCalls(builder, front.calls);
}

class GrpcServer final : public RpcServer {
 public:
  explicit GrpcServer(Daemon& daemon) : front_(daemon) {}
  ~GrpcServer() override {
    if (server_ != nullptr) server_->Shutdown(std::chrono::system_clock::now());
  }

  absl::Status Open(const File* connection) {
    const Config& config = front_.daemon.config();
    grpc::EnableDefaultHealthCheckService(true);
    google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    Configure(builder, front_);
    for (const auto& service : services_) builder.RegisterService(service.get());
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
    SetHealth(true);
    if (connection != nullptr) {
      fcntl(connection->descriptor(), F_SETFL, O_NONBLOCK);
      grpc::AddInsecureChannelFromFd(server_.get(),
                                     fcntl(connection->descriptor(), F_DUPFD_CLOEXEC, 0));
    }
    return absl::OkStatus();
  }

  const std::string& address() const override { return address_; }

  bool Tend() override {
    front_.calls.EndIdle();
    const bool is_ready = front_.calls.HasRoom() && front_.daemon.CanWork();
    if (is_ready != is_serving_) SetHealth(is_ready);
    return is_ready;
  }

  void StartDraining() override {
    server_->GetHealthCheckService()->Shutdown();
    front_.gate.Close();
  }

  bool Drained() const override {
    return front_.gate.Drained() && front_.daemon.live_jobs().All().empty();
  }

 private:
  void SetHealth(bool serving) {
    is_serving_ = serving;
    for (const char* service : {"", v1::Optimizer::service_full_name(),
                                v1::Jobs::service_full_name(), v1::Blobs::service_full_name()}) {
      server_->GetHealthCheckService()->SetServingStatus(service, serving);
    }
  }

  Front front_;
  const std::vector<std::unique_ptr<FrontService>> services_ = MakeServices(front_);
  std::unique_ptr<grpc::Server> server_;
  std::string address_;
  bool is_serving_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(Daemon& daemon,
                                                            const File* connection) {
  auto server = std::make_unique<GrpcServer>(daemon);
  ABSL_RETURN_IF_ERROR(server->Open(connection));
  return server;
}

}  // namespace smelt::server
