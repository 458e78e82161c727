// The kinds of handler.
#pragma once

#include <memory>

#include "service/config/params.h"
#include "service/handlers/handler.h"

namespace threadmill::service {

// Needs no program. For trying the server out and measuring it.
std::unique_ptr<Handler> MakeBuiltinHandler(Builtin builtin);
// A process for each attempt.
std::unique_ptr<Handler> MakeCommandHandler(CommandConfig config, ParamConfigs params);
// A line to a warm worker for each attempt.
std::unique_ptr<Handler> MakeWorkerHandler(WorkerConfig config, ParamConfigs params,
                                           Duration kill_grace, HandlerContext context);

// An HTTP request for each attempt, on a connection that its thread keeps alive.
std::unique_ptr<Handler> MakeHttpHandler(HttpConfig config);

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
