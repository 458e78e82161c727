// Running a program once, to its end.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "service/config/config.h"
#include "service/handlers/handler.h"

namespace threadmill::service {

// Feeds `input` to the program while collecting its output and log, so neither side can block the
// other. On a stop, its group gets TERM and, after the grace period, KILL. If `log_output`, its
// standard output joins the log. An error means that it did not start.
absl::StatusOr<AttemptResult> RunProgram(const ProgramConfig& program, std::string_view input,
                                         bool log_output, const Attempt& attempt);

}  // namespace threadmill::service
