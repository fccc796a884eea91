#include "server/service/access.h"

#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "sdk/support/address.h"
#include "sdk/support/file.h"
#include "sdk/support/sha256.h"

namespace smelt::server {
namespace {

constexpr std::string_view kScheme = "bearer ";

// Errors give the line's number and never its text.
absl::StatusOr<std::map<std::string, std::string>> ReadTokens(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path));
  std::map<std::string, std::string> identities;
  int number = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    const std::string where = absl::StrCat(path, ", line ", ++number, ": ");
    const std::vector<std::string_view> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
    if (words.empty() || words[0].starts_with('#')) continue;
    if (words.size() != 2) return absl::InvalidArgumentError(where + "expected IDENTITY TOKEN");
    if (!identities.emplace(Sha256Of(words[1]), words[0]).second) {
      return absl::InvalidArgumentError(where + "an earlier line has the same token");
    }
  }
  if (identities.empty()) return absl::InvalidArgumentError(path + " holds no token");
  return identities;
}

}  // namespace

absl::StatusOr<Access> Access::Load(const Config& config) {
  Access access;
  access.has_tokens_ = !config.token_file.empty();
  access.has_certificates_ = !config.tls_client_ca.empty();
  if (config.tls_cert.empty() != config.tls_key.empty()) {
    return UsageError("--tls-cert and --tls-key go together");
  }
  if (access.has_certificates_ && config.tls_cert.empty()) {
    return UsageError("--tls-client-ca needs --tls-cert and --tls-key");
  }
  if (!access.has_tokens_ && !access.has_certificates_ && !config.allow_anonymous &&
      !IsLocalAddress(config.listen)) {
    return absl::FailedPreconditionError(absl::StrCat(
        "anyone who can reach ", config.listen,
        " could use this daemon; give --token-file or --tls-client-ca, or --allow-anonymous"));
  }
  if (access.has_tokens_) {
    ABSL_ASSIGN_OR_RETURN(access.identities_, ReadTokens(config.token_file));
  }
  return access;
}

absl::StatusOr<std::string> Access::Identify(const Credentials& credentials) const {
  if (has_tokens_ && credentials.authorization) {
    const std::string_view value = *credentials.authorization;
    if (absl::StartsWithIgnoreCase(value, kScheme)) {
      const auto found = identities_.find(Sha256Of(value.substr(kScheme.size())));
      if (found != identities_.end()) return found->second;
    }
    return absl::UnauthenticatedError("the server does not know this token");
  }
  if (has_certificates_) {
    if (!credentials.certificate_name.empty()) return credentials.certificate_name;
    return absl::UnauthenticatedError("the client certificate names no one");
  }
  if (has_tokens_) return absl::UnauthenticatedError("the server needs a bearer token");
  return "anonymous";
}

}  // namespace smelt::server
