// What `smelt run` and `smelt bench` share.
#ifndef SDK_CLI_BUNDLE_COMMAND_H_
#define SDK_CLI_BUNDLE_COMMAND_H_

#include <exception>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "sdk/cli/input_flags.h"
#include "sdk/support/command_line.h"
#include "smelt/runtime_cpp.h"

namespace smelt::cli {

struct BundleFlags {
  std::string bundle;
  std::vector<std::string> inputs;
  int64_t threads = 0;
};

// Adds the BundleFlags to `command`, and has it call `body` with what they name, loaded.
template <typename Flags>
Command WithBundle(Command command, const std::shared_ptr<Flags>& flags,
                   absl::Status (*body)(const Flags&, const rt::Bundle&, rt::Context&, Feeds&)) {
  command.flags.insert(
      command.flags.begin(),
      {{"BUNDLE", "", &flags->bundle, "A folder that `smelt compile` wrote", true},
       {"-i,--input", "NAME=FILE.npy", &flags->inputs, "An input; repeat it for each"},
       {"--threads", "N", &flags->threads, "The default is one for each core that it may use"}});
  command.run = [flags, body]() -> absl::Status {
    try {
      const rt::Bundle bundle(flags->bundle);
      rt::Context context(bundle, flags->threads);
      Feeds feeds(bundle);
      ABSL_RETURN_IF_ERROR(ReadInputs(bundle, flags->inputs, feeds));
      return body(*flags, bundle, context, feeds);
    } catch (const std::bad_alloc&) {
      return absl::ResourceExhaustedError("out of memory");
    } catch (const std::exception& error) {
      return absl::UnknownError(error.what());
    }
  };
  return command;
}

}  // namespace smelt::cli

#endif  // SDK_CLI_BUNDLE_COMMAND_H_
