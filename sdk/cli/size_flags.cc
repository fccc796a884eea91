#include "sdk/cli/size_flags.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "sdk/support/command_line.h"

namespace smelt::cli {
namespace {

// A name from a model may hold a '=' itself, and sizes never do.
absl::StatusOr<std::pair<std::string, v1::Sizes>> ParseSizes(std::string_view flag,
                                                             std::string_view form,
                                                             std::string_view text) {
  const size_t sign = text.rfind('=');
  if (sign == 0 || sign == std::string_view::npos) return MalformedFlag(flag, form, text);
  v1::Sizes sizes;
  const std::string_view list = text.substr(sign + 1);
  if (!list.empty()) {
    for (const std::string_view word : absl::StrSplit(list, ',')) {
      int64_t size = 0;
      if (!absl::SimpleAtoi(word, &size) || size < 0) return MalformedFlag(flag, form, text);
      sizes.add_sizes(size);
    }
  }
  return std::pair{std::string(text.substr(0, sign)), sizes};
}

}  // namespace

absl::Status MalformedFlag(std::string_view flag, std::string_view form, std::string_view given) {
  return UsageError(absl::StrCat(flag, " takes ", form, ", not '", given, "'"));
}

absl::Status SetDims(std::string_view flag, const std::vector<std::string>& texts,
                     google::protobuf::Map<std::string, int64_t>& dims) {
  for (const std::string& text : texts) {
    ABSL_ASSIGN_OR_RETURN(const auto dim, ParseSizes(flag, "NAME=N", text));
    if (dim.second.sizes_size() != 1) return MalformedFlag(flag, "NAME=N", text);
    dims[dim.first] = dim.second.sizes(0);
  }
  return absl::OkStatus();
}

absl::Status SetShapes(std::string_view flag, const std::vector<std::string>& texts,
                       google::protobuf::Map<std::string, v1::Sizes>& shapes) {
  for (const std::string& text : texts) {
    ABSL_ASSIGN_OR_RETURN(const auto shape, ParseSizes(flag, "INPUT=1,3,640,640", text));
    shapes[shape.first] = shape.second;
  }
  return absl::OkStatus();
}

}  // namespace smelt::cli
