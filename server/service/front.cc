#include "server/service/front.h"

#include <grpcpp/impl/proto_utils.h>
#include <grpcpp/impl/server_callback_handlers.h>
#include <grpcpp/server_context.h>

#include <algorithm>
#include <system_error>
#include <thread>

#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "server/service/daemon.h"
#include "server/service/log.h"
#include "server/service/public_calls.h"

namespace smelt::server {
namespace {

using grpc::ByteBuffer;
using grpc::CallbackServerContext;
using Message = google::protobuf::MessageLite;

// Clients drop metadata over 8 KiB, and a byte may take three there. The result has the whole text.
constexpr size_t kLongestStatusMessage = 2000;

std::string_view Shortened(std::string_view text) {
  size_t end = std::min(text.size(), kLongestStatusMessage);
  while (end > 0 && end < text.size() && (text[end] & 0xC0) == 0x80) --end;  // within a character
  return text.substr(0, end);
}

Credentials CredentialsOf(const CallbackServerContext& context) {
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

// One call. It deletes itself once its status has gone out.
class Exchange final : public grpc::ServerBidiReactor<ByteBuffer, ByteBuffer>, private Visit {
 public:
  Exchange(Front& front, const std::string& method, MethodTraits traits,
           CallbackServerContext& context)
      : front_(front),
        method_(method),
        traits_(traits),
        context_(context),
        call_(front.calls, EnderOf(context)) {}

  void Start(const FrontService::Handler& handler) {
    if (const absl::Status admitted = Admit(); !admitted.ok())
      return End(admitted, /*is_logged=*/false);
    call_.StopWaiting();
    const auto serve = [this, &handler] {
      const absl::Status status = handler(*this);
      End(status, /*is_logged=*/traits_.starts_job);
    };
    try {
      std::thread(serve).detach();
    } catch (const std::system_error&) {
      End(absl::UnavailableError("the server cannot start another thread"), /*is_logged=*/false);
    }
  }

 private:
  absl::Status Admit() {
    using Kind = OpenCalls::Kind;
    ABSL_ASSIGN_OR_RETURN(identity_, front_.daemon.Identify(CredentialsOf(context_)));
    ABSL_RETURN_IF_ERROR(
        call_.Admit(traits_.is_transfer ? Kind::kTransfer : Kind::kPlain, identity_));
    is_inside_ = front_.gate.Enter(traits_.finishes_earlier_work);
    return is_inside_ ? absl::OkStatus() : absl::UnavailableError("the server is shutting down");
  }

  void End(const absl::Status& status, bool is_logged) {
    front_.daemon.metrics().CountRequest(method_, status.code(),
                                         absl::ToDoubleSeconds(absl::Now() - start_));
    if (!status.ok() && !is_logged) {
      Log(Severity::kInfo, "call_failed",
          {{"method", method_}, {"peer", context_.peer()}, {"error", status.ToString()}});
    }
    if (is_inside_) front_.gate.Leave();
    call_.StartWaiting();  // for the caller to take the status
    Finish(
        {static_cast<grpc::StatusCode>(status.code()), std::string(Shortened(status.message()))});
  }

  const std::string& identity() const override { return identity_; }
  bool HasGone() const override { return context_.IsCancelled(); }
  absl::Time deadline() const override { return absl::FromChrono(context_.deadline()); }

  bool Read(Message& message) override {
    ByteBuffer bytes;
    return Await([&] { StartRead(&bytes); }) &&
           grpc::SerializationTraits<Message>::Deserialize(&bytes, &message).ok();
  }

  bool Write(const Message& message) override {
    ByteBuffer bytes;
    bool owns_bytes = false;
    return grpc::SerializationTraits<Message>::Serialize(message, &bytes, &owns_bytes).ok() &&
           Await([&] { StartWrite(&bytes); });
  }

  bool Await(absl::FunctionRef<void()> start) {
    call_.StartWaiting();
    start();
    const absl::MutexLock lock(mutex_, absl::Condition(&is_answered_));
    call_.StopWaiting();
    is_answered_ = false;
    return is_open_;
  }

  void OnReadDone(bool ok) override {
    const absl::MutexLock lock(mutex_);
    is_open_ = ok;
    is_answered_ = true;
  }
  void OnWriteDone(bool ok) override { OnReadDone(ok); }
  void OnDone() override { delete this; }

  Front& front_;
  const std::string& method_;
  const MethodTraits traits_;
  CallbackServerContext& context_;
  const absl::Time start_ = absl::Now();
  OpenCalls::Call call_;
  std::string identity_;
  bool is_inside_ = false;  // the gate
  absl::Mutex mutex_;
  bool is_answered_ = false;
  bool is_open_ = true;
};

}  // namespace

Front::Front(Daemon& daemon) : daemon(daemon), calls(daemon.config()) {}

// As generated code adds a method.
void FrontService::Add(const std::string& method, MethodTraits traits, Handler handler) {
  namespace internal = grpc::internal;
  const std::string& path = paths_.emplace_back("/" + name_ + "/" + method);
  AddMethod(
      new internal::RpcServiceMethod(path.c_str(), internal::RpcMethod::BIDI_STREAMING, nullptr));
  const auto start = [this, method, traits,
                      handler = std::move(handler)](CallbackServerContext* context) {
    auto* exchange = new Exchange(front_, method, traits, *context);
    exchange->Start(handler);
    return exchange;
  };
  MarkMethodCallback(static_cast<int>(paths_.size()) - 1,
                     new internal::CallbackBidiHandler<ByteBuffer, ByteBuffer>(start));
}

}  // namespace smelt::server
