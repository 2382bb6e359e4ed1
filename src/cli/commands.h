/* The subcommands' entry points. argv[0] is the subcommand's name; each returns an exit code. */
#ifndef TCMM_CLI_COMMANDS_H
#define TCMM_CLI_COMMANDS_H

#define COMMAND(name, summary) int cli_##name(int argc, char **argv);
#include "cli/commands.def"
#undef COMMAND

#endif
