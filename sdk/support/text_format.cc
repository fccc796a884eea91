#include "sdk/support/text_format.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/message.h"
#include "google/protobuf/text_format.h"

namespace smelt {
namespace {

struct FirstError final : google::protobuf::io::ErrorCollector {
  void RecordError(int line, int column, std::string_view message) override {
    if (text.empty()) text = absl::StrCat(line + 1, ":", column + 1, ": ", message);
  }
  std::string text;
};

}  // namespace

absl::Status ParseTextFormat(std::string_view text, std::string_view origin,
                             google::protobuf::Message& message) {
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  // The parser ends a comment only at a line feed.
  const std::string lines = absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
  if (!parser.ParseFromString(lines, &message)) {
    return absl::InvalidArgumentError(absl::StrCat(origin, ":", error.text));
  }
  if (message.ByteSizeLong() > 0) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(origin, " is empty, or holds only comments"));
}

}  // namespace smelt
