// Files in protobuf's text format, such as pipelines.
#ifndef SDK_SUPPORT_TEXT_FORMAT_H_
#define SDK_SUPPORT_TEXT_FORMAT_H_

#include <string_view>

#include "absl/status/status.h"

namespace google::protobuf {
class Message;
}

namespace smelt {

// Refuses a text that sets no field. An error is InvalidArgument, and starts with `origin`.
absl::Status ParseTextFormat(std::string_view text, std::string_view origin,
                             google::protobuf::Message& message);

}  // namespace smelt

#endif  // SDK_SUPPORT_TEXT_FORMAT_H_
