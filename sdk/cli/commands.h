// The subcommands of `smelt`. Each has a line in main.cc.
#ifndef SDK_CLI_COMMANDS_H_
#define SDK_CLI_COMMANDS_H_

#include "sdk/support/command_line.h"

namespace smelt::cli {

Command OptimizeCommand();
Command CompileCommand();
Command InspectCommand();
Command JobsCommand();
Command RunCommand();
Command BenchCommand();
Command GenerateCommand();
Command DescribeCommand();
Command ReloadCommand();
// `program` is read only when the command runs.
Command CompletionCommand(const Command& program);

}  // namespace smelt::cli

#endif  // SDK_CLI_COMMANDS_H_
