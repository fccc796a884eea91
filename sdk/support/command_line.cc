#include "sdk/support/command_line.h"

#include <CLI/CLI.hpp>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "sdk/support/toml_settings.h"

namespace smelt {
namespace {

constexpr std::string_view kUsagePayload = "smelt.usage";
constexpr int kWrongUsage = 2;

// Also drops leading zeros, which the parser would take for octal.
std::string CheckCount(std::string& text) {
  int64_t value = 0;
  if (!absl::SimpleAtoi(text, &value) || value < 0) {
    return absl::StrCat("'", text, "' is not a whole number of 0 or more");
  }
  text = absl::StrCat(value);
  return "";
}

std::string CheckAmount(std::string& text) {
  double value = 0;
  if (absl::SimpleAtod(text, &value) && std::isfinite(value) && value >= 0) return "";
  return absl::StrCat("'", text, "' is not a number of 0 or more");
}

// Gives each kind of value its option.
struct Binder {
  CLI::App& app;
  const Flag& flag;

  template <typename T>
  CLI::Option* Add(T* value) const {
    return app.add_option(flag.names, *value, flag.help);
  }
  CLI::Option* operator()(bool* value) const { return app.add_flag(flag.names, *value, flag.help); }
  CLI::Option* operator()(int64_t* value) const { return Add(value)->transform({CheckCount, ""}); }
  CLI::Option* operator()(std::optional<int64_t>* value) const {
    return Add(value)->transform({CheckCount, ""});
  }
  CLI::Option* operator()(Bytes bytes) const {
    return (*this)(bytes.value)->transform(CLI::AsSizeValue(/*kb_is_1000=*/true));
  }
  CLI::Option* operator()(std::optional<double>* value) const {
    return Add(value)->check(CLI::Validator(CheckAmount, ""));
  }
  CLI::Option* operator()(std::string* value) const { return Add(value); }
  CLI::Option* operator()(std::vector<std::string>* value) const {
    // One value a flag, or it would swallow the positional argument that follows.
    return Add(value)->allow_extra_args(false);
  }
};

// The parser's own support for variables ignores a bad value in silence, and lets a config file
// win. Given first, a value is checked like any other, and only the command line overrides it.
void ReadEnvironment(const Flag& flag, CLI::Option& option) {
  const bool repeats = std::holds_alternative<std::vector<std::string>*>(flag.value);
  if (!repeats) option.take_last();
  if (flag.environment.empty()) return;
  option.description(absl::StrCat(flag.help, " [", flag.environment, "]"));
  const char* text = std::getenv(flag.environment.c_str());
  if (text == nullptr || *text == '\0') return;
  using Texts = std::vector<std::string>;
  option.add_result(repeats ? Texts(absl::StrSplit(text, ',')) : Texts{text});
}

// The parser's own reader takes much that is not TOML, and drops some of it in silence.
struct TomlConfig final : CLI::ConfigBase {
  explicit TomlConfig(const std::vector<Flag>& flags) : flags(flags) {}

  std::vector<CLI::ConfigItem> from_config(std::istream& file) const override {
    absl::StatusOr<Settings> settings = ParseTomlSettings(file);
    if (!settings.ok())
      throw CLI::ConfigError(absl::StrCat("--config: ", settings.status().message()));
    std::vector<CLI::ConfigItem> items;
    for (auto& [name, texts] : *settings) {
      const auto flag = std::ranges::find(flags, "--" + name, &Flag::names);
      if (!texts.empty()) {
        items.push_back({.name = name, .inputs = std::move(texts)});
      } else if (flag == flags.end() ||
                 !std::holds_alternative<std::vector<std::string>*>(flag->value)) {
        throw CLI::ConfigError("--config: " + name + " is no flag that takes an array");
      }
    }
    return items;
  }

  const std::vector<Flag>& flags;
};

void Declare(const Command& command, CLI::App& app) {
  app.footer(command.examples.empty() ? "" : "Examples:\n" + command.examples);
  for (const Flag& flag : command.flags) {
    CLI::Option* option = std::visit(Binder{app, flag}, flag.value);
    option->required(flag.required);
    if (flag.names.starts_with("-")) ReadEnvironment(flag, *option);
    if (!flag.group.empty()) option->group(flag.group);
    if (!flag.choices.empty()) option->check(CLI::IsMember(flag.choices));
    option->option_text(flag.choices.empty() ? flag.placeholder + " "
                                             : absl::StrJoin(flag.choices, "|"));
  }
  if (!command.config_environment.empty()) {
    // The parser's own support for the variable would ignore a file that is missing.
    const std::string named(
        absl::NullSafeStringView(std::getenv(command.config_environment.c_str())));
    app.set_config("--config", named,
                   absl::StrCat("Read flags from a TOML file, with lines like workers = 4 [",
                                command.config_environment, "]"),
                   /*config_required=*/!named.empty())
        ->option_text("FILE");
    app.config_formatter(std::make_shared<TomlConfig>(command.flags));
    app.allow_config_extras(CLI::config_extras_mode::error);
  }
  for (const Command& subcommand : command.subcommands) {
    Declare(subcommand, *app.add_subcommand(subcommand.name, subcommand.summary));
  }
  app.require_subcommand(0, 1);
}

// Without the program's name, and last first, as the parser takes them.
std::vector<std::string> Arguments(const Command& program, int argc, const char* const* argv) {
  std::vector<std::string> words(argv + 1, argv + argc);
  const Command* command = &program;
  auto word = words.begin();
  for (; word != words.end(); ++word) {
    const auto named = std::ranges::find(command->subcommands, *word, &Command::name);
    if (named == command->subcommands.end()) break;
    command = &*named;
  }
  const bool wants_help = word != words.end() && (*word == "-h" || *word == "--help");
  if (!command->default_subcommand.empty() && !wants_help) {
    words.insert(word, command->default_subcommand);
  }
  std::ranges::reverse(words);
  return words;
}

}  // namespace

int RunProgram(const Command& program, int argc, const char* const* argv) {
  CLI::App app(program.summary, program.name);
  app.set_version_flag("--version", absl::StrCat(program.name, " ", SmeltVersion()));
  app.get_formatter()->enable_footer_formatting(false);
  Declare(program, app);

  absl::Status status;
  try {
    app.parse(Arguments(program, argc, argv));
  } catch (const CLI::Success& done) {
    return app.exit(done);
  } catch (const CLI::ParseError& error) {
    status = UsageError(error.what());
  }
  const Command* command = &program;
  std::string words = program.name;
  for (const CLI::App* given = &app; !given->get_subcommands().empty();) {
    given = given->get_subcommands().front();
    command = &*std::ranges::find(command->subcommands, given->get_name(), &Command::name);
    absl::StrAppend(&words, " ", command->name);
  }
  if (status.ok() && !command->run) {
    std::fputs(app.help().c_str(), stderr);
    return kWrongUsage;
  }
  if (status.ok()) status = command->run();
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    status.Update(absl::DataLossError("cannot write to standard output"));
  }
  if (status.ok()) return 0;

  std::fprintf(stderr, "%s: %s\n", program.name.c_str(), Printable(status.message()).c_str());
  if (!status.GetPayload(kUsagePayload)) return 1;
  std::fprintf(stderr, "`%s --help` shows how to use it.\n", words.c_str());
  return kWrongUsage;
}

absl::Status UsageError(std::string_view message) {
  absl::Status status = absl::InvalidArgumentError(message);
  status.SetPayload(kUsagePayload, absl::Cord());
  return status;
}

std::string Printable(std::string_view text) {
  std::string printable;
  for (const char c : text) {
    if (absl::ascii_iscntrl(c) && c != '\n') {
      absl::StrAppend(&printable, "\\x", absl::Hex(c, absl::kZeroPad2));
    } else {
      printable += c;
    }
  }
  return printable;
}

std::string_view SmeltVersion() { return SMELT_VERSION; }

}  // namespace smelt
