// What every call of Smelt's own services goes through: who calls, whether they may, and the
// record.
//
// A call gets a thread only once it is admitted. gRPC's synchronous server would give it one first,
// and keep that until even a refusal is written, which a caller that does not read can prevent.
#ifndef SERVER_SERVICE_FRONT_H_
#define SERVER_SERVICE_FRONT_H_

#include <google/protobuf/message_lite.h>
#include <grpcpp/impl/service_type.h>

#include <deque>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "server/service/gate.h"
#include "server/service/open_calls.h"

namespace smelt::server {

class Daemon;

// A call that has been admitted, as its handler sees it.
class Visit {
 public:
  virtual const std::string& identity() const = 0;
  virtual bool HasGone() const = 0;
  virtual absl::Time deadline() const = 0;

  // These wait for the caller, and return false once the stream has ended.
  virtual bool Read(google::protobuf::MessageLite& message) = 0;
  virtual bool Write(const google::protobuf::MessageLite& message) = 0;

 protected:
  ~Visit() = default;
};

struct MethodTraits {
  bool is_transfer = false;
  bool finishes_earlier_work = false;  // so a daemon that drains still takes it
  bool starts_job = false;             // whose end is logged, and not the call's
};

struct Front {
  explicit Front(Daemon& daemon);

  Daemon& daemon;
  Gate gate;
  OpenCalls calls;
};

// Serves each method as a stream both ways, which is the same on the wire. So a call is admitted
// before its request is read, and one that never sends it counts and ends like any that stalls.
class FrontService final : public grpc::Service {
 public:
  using Handler = std::function<absl::Status(Visit&)>;

  FrontService(Front& front, std::string name) : front_(front), name_(std::move(name)) {}

  void Add(const std::string& method, MethodTraits traits, Handler handler);

 private:
  Front& front_;
  const std::string name_;
  std::deque<std::string> paths_;
};

}  // namespace smelt::server

#endif  // SERVER_SERVICE_FRONT_H_
