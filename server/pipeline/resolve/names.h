// How passes are named and selected, and what is said of a name that nothing has.
#ifndef SERVER_PIPELINE_RESOLVE_NAMES_H_
#define SERVER_PIPELINE_RESOLVE_NAMES_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "smelt/v1/pipeline.pb.h"

namespace smelt::server {

// "stage.pass", or "stage.pass.N" from the second use on, for each of the stage's passes.
std::vector<std::string> FullNames(const v1::Stage& stage);

// From the least specific to the most.
enum class Selection { kNone, kAll, kStage, kPass, kFullName };

// How the most specific of `selectors` selects the pass that has this full name.
Selection Select(const google::protobuf::RepeatedPtrField<std::string>& selectors,
                 std::string_view full_name);

// InvalidArgument: `unknown WHAT "NAME"`, with the nearest of `known`.
absl::Status UnknownName(std::string_view what, std::string_view name,
                         const std::vector<std::string>& known);

// The message called `name`, or UnknownName.
template <typename Message>
absl::StatusOr<const Message*> FindNamed(
    const google::protobuf::RepeatedPtrField<Message>& messages, std::string_view name,
    std::string_view what) {
  for (const Message& message : messages) {
    if (message.name() == name) return &message;
  }
  std::vector<std::string> known;
  for (const Message& message : messages) known.push_back(message.name());
  return UnknownName(what, name, known);
}

}  // namespace smelt::server

#endif  // SERVER_PIPELINE_RESOLVE_NAMES_H_
