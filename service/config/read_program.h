// The keys that commands and workers share, and values that may be secret.
#pragma once

#include <string>

#include "service/config/config.h"
#include "service/config/node.h"
#include "service/config/sources.h"

namespace threadmill::service {

// `command_line` is the handler's `command` or `worker`. Finds the program, as a child would.
ProgramConfig ReadProgram(const Node& command_line, const Section& handler, Sources& sources);

// Plain text, `{env: NAME}` or `{file: PATH}`. No error shows the value.
std::string ReadSecret(const Node& node, Sources& sources);

}  // namespace threadmill::service
