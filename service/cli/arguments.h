// The command line's grammar and help.
#pragma once

#include <string>
#include <vector>

#include "service/cli/commands.h"

namespace threadmill::service {

// Parses the words after the program's name, and runs the subcommand that they name.
Exit RunCommandLine(std::vector<std::string> words);

}  // namespace threadmill::service
