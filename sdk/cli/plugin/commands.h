// The subcommands of `smelt plugin`.
#ifndef SDK_CLI_PLUGIN_COMMANDS_H_
#define SDK_CLI_PLUGIN_COMMANDS_H_

#include "sdk/support/command_line.h"

namespace smelt::cli {

Command NewPluginCommand();
Command CheckPluginCommand();

}  // namespace smelt::cli

#endif  // SDK_CLI_PLUGIN_COMMANDS_H_
