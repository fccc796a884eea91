#include "server/host/backend_queries.h"

#include "absl/status/status_macros.h"
#include "server/host/call.h"

namespace smelt::server {
namespace {

absl::Status Ask(const Session& session, SmeltNodeCallback question, const Node& node) {
  ABSL_ASSIGN_OR_RETURN(const Options options, BackendOptions(session));
  // The node may be in the scratch model of an expansion.
  const Session of_node{session.ops, node.graph()->model(), session.settings};
  Call call(of_node, options);
  return call.StatusOf(call.Run(question, session.settings.backend->data, node));
}

}  // namespace

absl::StatusOr<Options> BackendOptions(const Session& session) {
  if (session.settings.backend == nullptr)
    return absl::FailedPreconditionError("no backend is set");
  return Options::Parse(session.settings.backend->options, session.settings.backend_options);
}

absl::StatusOr<bool> AskKeepsWhole(const Session& session, const Node& node) {
  const LoadedBackend* backend = session.settings.backend;
  if (backend == nullptr || backend->keeps_whole == nullptr) return false;
  absl::Status answer = Ask(session, backend->keeps_whole, node);
  if (answer.ok() || absl::IsUnimplemented(answer)) return answer.ok();
  return answer;
}

absl::Status AskSupports(const Session& session, const Node& node) {
  const LoadedBackend* backend = session.settings.backend;
  if (backend == nullptr || backend->supports == nullptr) return absl::OkStatus();
  return Ask(session, backend->supports, node);
}

}  // namespace smelt::server
