// The kinds of handler.
#pragma once

#include <memory>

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

}  // namespace threadmill::service
