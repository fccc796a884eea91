#include "server/pipeline/job/failure.h"

#include <utf8_validity.h>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"

namespace smelt::server {
namespace {

constexpr std::string_view kPayloadType = "smelt.v1.Failure";

v1::Failure MakeFailure(v1::Failure::Kind kind, const absl::Status& status,
                        std::string_view context) {
  v1::Failure failure;
  failure.set_kind(absl::IsResourceExhausted(status) ? v1::Failure::LIMIT_EXCEEDED : kind);
  failure.set_message(AsUtf8(absl::StrCat(context, status.message())));
  return failure;
}

}  // namespace

absl::Status ToStatus(const v1::Failure& failure) {
  absl::Status status = absl::AbortedError(failure.message());
  status.SetPayload(kPayloadType, failure.SerializeAsCord());
  return status;
}

absl::Status Blame(v1::Failure::Kind kind, const absl::Status& status, std::string_view context) {
  if (status.ok() || status.GetPayload(kPayloadType)) return status;
  return ToStatus(MakeFailure(kind, status, context));
}

v1::Failure ToFailure(const absl::Status& status) {
  const auto payload = status.GetPayload(kPayloadType);
  if (v1::Failure failure; payload && failure.ParseFromString(*payload)) return failure;
  return MakeFailure(v1::Failure::INTERNAL, status, "");
}

std::string AsUtf8(std::string_view text) {
  std::string valid;
  for (;;) {
    const size_t length = utf8_range::SpanStructurallyValid(text);
    valid.append(text.substr(0, length));
    if (length == text.size()) return valid;
    valid.append("\uFFFD");
    text.remove_prefix(length + 1);
  }
}

}  // namespace smelt::server
