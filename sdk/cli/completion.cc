// Each shell's script passes the command line to `smelt completion words`, so the scripts hold no
// names and outlive an upgrade. Where that prints nothing, they complete file names.

#include <algorithm>
#include <iostream>
#include <span>
#include <utility>

#include "absl/strings/str_split.h"
#include "sdk/cli/commands.h"

namespace smelt::cli {
namespace {

constexpr char kBash[] = R"sh(_smelt() {
  mapfile -t COMPREPLY < <(printf '%s\n' "${COMP_WORDS[@]:1:COMP_CWORD}" |
    smelt completion words | cut -f1)
}
complete -o default -F _smelt smelt
)sh";

constexpr char kZsh[] = R"sh(_smelt() {
  local -a found=(${(f)"$(printf '%s\n' "${(@)words[2,CURRENT]}" | smelt completion words)"})
  found=("${(@)found/$'\t'/:}")
  _describe smelt found || _files
}
compdef _smelt smelt
)sh";

constexpr char kFish[] = R"sh(function __smelt_words
  set -l before (commandline -opc)
  set -l current (commandline -ct)
  printf '%s\n' $before[2..-1] "$current" | smelt completion words
end
complete -c smelt -n 'count (__smelt_words) >/dev/null' -f -a '(__smelt_words)'
)sh";

std::vector<std::string> Spellings(const Flag& flag) {
  if (!flag.names.starts_with("-")) return {};
  return absl::StrSplit(flag.names, ',');
}

const Flag* FlagWithValue(const Command& command, const std::string& word) {
  for (const Flag& flag : command.flags) {
    if (!std::holds_alternative<bool*>(flag.value) && std::ranges::count(Spellings(flag), word)) {
      return &flag;
    }
  }
  return nullptr;
}

void PrintCompletions(const Command& program, std::span<const std::string> before,
                      std::string_view start) {
  const Command* command = &program;
  const Flag* awaited = nullptr;
  for (const std::string& word : before) {
    if (word == "=") continue;  // Bash splits --mode=train in three.
    if (std::exchange(awaited, nullptr) != nullptr) continue;
    awaited = FlagWithValue(*command, word);
    const auto named = std::ranges::find(command->subcommands, word, &Command::name);
    if (named != command->subcommands.end()) command = &*named;
  }
  const auto offer = [&](std::string_view word, std::string_view meaning) {
    if (word.starts_with(start)) std::cout << word << '\t' << meaning << '\n';
  };
  if (awaited != nullptr) {
    for (const std::string& choice : awaited->choices) offer(choice, "");
  } else if (start.starts_with("-")) {
    offer("--help", "Show how to use it");
    for (const Flag& flag : command->flags) {
      for (const std::string& spelling : Spellings(flag)) offer(spelling, flag.help);
    }
  } else {
    for (const Command& each : command->subcommands) offer(each.name, each.summary);
  }
}

absl::Status CompleteStandardInput(const Command& program) {
  std::vector<std::string> words;
  for (std::string word; std::getline(std::cin, word);) words.push_back(word);
  if (words.empty()) words.emplace_back();
  PrintCompletions(program, std::span(words).first(words.size() - 1), words.back());
  return absl::OkStatus();
}

Command ScriptCommand(const std::string& shell, const char* script) {
  return {.name = shell, .summary = "Print the script for " + shell, .run = [script] {
            std::cout << script;
            return absl::OkStatus();
          }};
}

}  // namespace

Command CompletionCommand(const Command& program) {
  return {.name = "completion",
          .summary = "Make a shell complete commands and flags",
          .examples =
              "  source <(smelt completion bash)    # in ~/.bashrc\n"
              "  source <(smelt completion zsh)     # in ~/.zshrc, after compinit\n"
              "  smelt completion fish | source     # in ~/.config/fish/config.fish",
          .subcommands = {
              ScriptCommand("bash", kBash),
              ScriptCommand("zsh", kZsh),
              ScriptCommand("fish", kFish),
              {.name = "words",
               .summary = "For those scripts: read arguments, one a line, and complete the last",
               .run = [&program] { return CompleteStandardInput(program); }},
          }};
}

}  // namespace smelt::cli
