// Running a program once, to its end.
#pragma once

#include "re2/re2.h"
#include "service/handlers/handler.h"
#include "service/handlers/process/sandbox.h"

namespace threadmill::service {

// Feeds the program while collecting its output and log, so neither side can block the other. On a
// stop, its group gets TERM and, after the grace period, KILL. An error means that it did not
// start. With an `input_file` it gets no payload on its standard input, and with an `output_file`
// its standard output joins the log. `progress` is the command's `progress_pattern`, compiled.
absl::StatusOr<AttemptResult> RunProgram(const CommandConfig& command, const RE2& progress,
                                         const Attempt& attempt, Sandbox* sandbox);

}  // namespace threadmill::service
