// Finds the files that a program needs in order to run, without running it.
#pragma once

#include <vector>

#include "service/config/sandbox/grants.h"

namespace threadmill::service {

// The program, its interpreter, where both are installed, and the files that its arguments name.
// For Python and Node.js also the code beside the script, and its libraries. A project's folder is
// not granted whole, since secrets often lie there. Some of the paths may not exist.
std::vector<Grant> FindProgramFiles(const ProgramConfig& program);

}  // namespace threadmill::service
