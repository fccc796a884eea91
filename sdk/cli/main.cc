#include <csignal>

#include "sdk/cli/commands.h"
#include "sdk/cli/plugin/commands.h"

int main(int argc, char** argv) {
  namespace cli = smelt::cli;
  std::signal(SIGXFSZ, SIG_IGN);  // the write then fails, and what was written is removed
  smelt::Command program = {
      .name = "smelt",
      .summary = "Optimizes ONNX models, and compiles them to fast native code.",
      .examples =
          "  smelt optimize model.onnx -o smaller.onnx\n"
          "  smelt compile model.onnx -o bundle",
      .subcommands =
          {
              cli::OptimizeCommand(),
              cli::CompileCommand(),
              cli::InspectCommand(),
              cli::RunCommand(),
              cli::BenchCommand(),
              cli::GenerateCommand(),
              cli::JobsCommand(),
              cli::DescribeCommand(),
              cli::ReloadCommand(),
              {.name = "plugin",
               .summary = "Start a plugin, or check one",
               .subcommands = {cli::NewPluginCommand(), cli::CheckPluginCommand()}},
          },
  };
  program.subcommands.push_back(cli::CompletionCommand(program));
  return smelt::RunProgram(program, argc, argv);
}
