// `threadmill serve`.
#pragma once

#include "service/config/load.h"

namespace threadmill::service {

// Runs the server until it is told to exit, and returns the exit code. It takes over the process's
// signals and children, so call it from the main thread, before any other thread exists.
int Serve(const ConfigInput& input);

}  // namespace threadmill::service
