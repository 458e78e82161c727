// Running a program once, to its end.
#pragma once

#include "re2/re2.h"
#include "service/handlers/handler.h"

namespace threadmill::service {

struct ProgramRunOptions {
  bool reads_payload = true;  // From its standard input.
  bool log_output = false;    // Its standard output joins the log.
  const re2::RE2* progress_pattern = nullptr;
};

// Feeds the program while collecting its output and log, so neither side can block the other. On a
// stop, its group gets TERM and, after the grace period, KILL. An error means that it did not
// start.
absl::StatusOr<AttemptResult> RunProgram(const ProgramConfig& program,
                                         const ProgramRunOptions& options, const Attempt& attempt);

}  // namespace threadmill::service
