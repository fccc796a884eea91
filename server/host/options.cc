#include "server/host/options.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace smelt::server {

absl::StatusOr<Options> Options::Parse(const std::vector<LoadedOption>& declared,
                                       const std::map<std::string, std::string>& given) {
  Options options;
  for (const LoadedOption& option : declared) {
    const auto found = given.find(option.name);
    const std::string& text = found == given.end() ? option.default_value : found->second;
    auto& value = options.values_[option.name];
    bool flag = false;
    int64_t integer = 0;
    double real = 0;
    if (option.type == SMELT_OPTION_BOOL && absl::SimpleAtob(text, &flag)) {
      value = int64_t{flag};
    } else if (option.type == SMELT_OPTION_INT && absl::SimpleAtoi(text, &integer)) {
      value = integer;
    } else if (option.type == SMELT_OPTION_FLOAT && absl::SimpleAtod(text, &real)) {
      value = real;
    } else if (option.type == SMELT_OPTION_STRING) {
      value = text;
    } else {
      return absl::InvalidArgumentError(
          absl::StrCat("\"", text, "\" is not of the type of the option \"", option.name, "\""));
    }
  }
  for (const auto& [name, text] : given) {
    if (!options.values_.contains(name)) {
      return absl::InvalidArgumentError(absl::StrCat("there is no option \"", name, "\""));
    }
  }
  return options;
}

}  // namespace smelt::server
