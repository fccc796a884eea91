// Command lines, described as data. One file includes the parser, which is slow to compile.
#ifndef SDK_SUPPORT_COMMAND_LINE_H_
#define SDK_SUPPORT_COMMAND_LINE_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/status.h"

namespace smelt {

// A flag's value that may have a unit: "512MiB", "2GB".
struct Bytes {
  int64_t* value;
};

struct Flag {
  // "-o,--output", or a word without dashes for a positional argument.
  std::string names;
  // Stands for the value in the help, as in "NAME=N". Empty for a bool.
  std::string placeholder;
  // Holds the default, and gets the value. A vector's flag may be repeated. No number is negative.
  std::variant<bool*, int64_t*, Bytes, std::optional<int64_t>*, std::optional<double>*,
               std::string*, std::vector<std::string>*>
      value;
  std::string help;
  bool required = false;
  std::vector<std::string> choices;
  std::string environment;  // a variable that gives the value when the flag is absent
  std::string group;        // a heading in the help
};

inline void AddGroup(std::vector<Flag>& flags, const std::string& group,
                     std::vector<Flag> members) {
  for (Flag& flag : members) flags.emplace_back(std::move(flag)).group = group;
}

struct Command {
  std::string name;
  std::string summary;
  std::string examples;
  std::vector<Flag> flags;
  // The variable that stands for `--config FILE`, a TOML file of flags. Empty for no such flag.
  std::string config_environment;
  // Either this or subcommands.
  std::function<absl::Status()> run;
  std::vector<Command> subcommands;
  // The one that is meant where the command line names none.
  std::string default_subcommand;
};

// Parses, runs, and prints any error. Returns 0 if done, 1 after an error, 2 for wrong usage.
int RunProgram(const Command& program, int argc, const char* const* argv);

// The error for a command line that is wrong in a way that the parser cannot see.
absl::Status UsageError(std::string_view message);

// `text` with its control characters, but for line feeds, spelled out: names from a model must not
// steer a terminal.
std::string Printable(std::string_view text);

std::string_view SmeltVersion();

}  // namespace smelt

#endif  // SDK_SUPPORT_COMMAND_LINE_H_
