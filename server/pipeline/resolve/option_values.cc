#include "server/pipeline/resolve/option_values.h"

#include <charconv>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "server/pipeline/resolve/names.h"

namespace smelt::server {
namespace {

using Declared = google::protobuf::RepeatedPtrField<v1::OptionInfo>;
using Values = google::protobuf::Map<std::string, std::string>;

absl::StatusOr<std::string> Normalize(std::string_view owner, const v1::OptionInfo& option,
                                      std::string_view text) {
  const char* expected = nullptr;
  switch (option.type()) {
    case v1::OptionInfo::BOOL:
      if (bool value; absl::SimpleAtob(text, &value)) return value ? "true" : "false";
      expected = "true or false";
      break;
    case v1::OptionInfo::INT:
      if (int64_t value; absl::SimpleAtoi(text, &value)) return absl::StrCat(value);
      expected = "an integer";
      break;
    case v1::OptionInfo::FLOAT:
      if (double value; absl::SimpleAtod(text, &value)) {
        char digits[32];
        return std::string(digits, std::to_chars(digits, std::end(digits), value).ptr);
      }
      expected = "a number";
      break;
    default:
      return std::string(text);
  }
  return absl::InvalidArgumentError(absl::StrCat("the option ", owner, ".", option.name(),
                                                 " takes ", expected, ", not \"",
                                                 absl::Utf8SafeCEscape(text), "\""));
}

// The job's KEY=VALUE pairs, and which keys would have meant something.
class Overrides {
 public:
  explicit Overrides(const Values& given) : given_(given.begin(), given.end()) {}

  // A later owner overrides an earlier one.
  absl::Status Apply(const Declared& declared, const std::vector<std::string>& owners,
                     Values& values) {
    for (const v1::OptionInfo& option : declared) {
      std::string& value = values.try_emplace(option.name(), option.default_value()).first->second;
      for (const std::string& owner : owners) {
        const std::string key = absl::StrCat(owner, ".", option.name());
        if (auto found = given_.find(key); found != given_.end()) value = found->second;
        known_.insert(key);
      }
      ABSL_ASSIGN_OR_RETURN(value, Normalize(owners.front(), option, value));
    }
    return absl::OkStatus();
  }

  absl::Status CheckAllKnown() const {
    for (const auto& [key, value] : given_) {
      if (!known_.contains(key)) return UnknownName("option", key, {known_.begin(), known_.end()});
    }
    return absl::OkStatus();
  }

 private:
  std::map<std::string, std::string> given_;
  std::set<std::string> known_;
};

}  // namespace

absl::Status ResolveOptionValues(const v1::Catalog& catalog,
                                 std::span<const v1::BackendInfo* const> backends,
                                 v1::JobOptions& job) {
  Overrides overrides(job.options());
  job.clear_options();
  for (v1::Stage& stage : *job.mutable_pipeline()->mutable_stages()) {
    const std::vector<std::string> full_names = FullNames(stage);
    for (int i = 0; i < stage.passes_size(); ++i) {
      v1::PassConfig& config = *stage.mutable_passes(i);
      ABSL_ASSIGN_OR_RETURN(const v1::PassInfo* pass,
                            FindNamed(catalog.passes(), config.name(), "pass"));
      for (const auto& [name, value] : config.options()) {
        ABSL_RETURN_IF_ERROR(
            FindNamed(pass->options(), name, absl::StrCat(pass->name(), " option")).status());
      }
      ABSL_RETURN_IF_ERROR(overrides.Apply(pass->options(), {pass->name(), full_names[i]},
                                           *config.mutable_options()));
    }
  }
  for (const v1::BackendInfo* backend : backends) {
    Values values;
    ABSL_RETURN_IF_ERROR(overrides.Apply(backend->options(), {backend->name()}, values));
    for (const auto& [name, value] : values) {
      (*job.mutable_options())[absl::StrCat(backend->name(), ".", name)] = value;
    }
  }
  return overrides.CheckAllKnown();
}

}  // namespace smelt::server
