// The files that a program's code is in, as far as its command line shows.
#pragma once

#include <string>
#include <vector>

#include "service/config/config.h"

namespace threadmill::service {

// What `program` would run under that name, by its PATH and `working_dir`; or empty. The path is
// absolute, because a command may run in a folder of its own.
std::string FindExecutable(const std::string& name, const ProgramConfig& program);

// With symbolic links followed: the program, its `working_dir`, and the first argument that names a
// file, which for an interpreter is the script.
std::vector<std::string> ResolveCode(const ProgramConfig& program);

// It differs once one of those files has been rewritten or replaced.
std::string CodeStamp(const ProgramConfig& program);

}  // namespace threadmill::service
