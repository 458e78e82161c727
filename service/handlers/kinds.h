// The kinds of handler, other than the warm workers of worker.h.
#pragma once

#include <memory>

#include "service/handlers/handler.h"

namespace threadmill::service {

// Needs no program. For trying the server out and measuring it.
std::unique_ptr<Handler> MakeBuiltinHandler(Builtin builtin);
// A process for each attempt.
std::unique_ptr<Handler> MakeCommandHandler(CommandConfig config, ParamConfigs params);
// An HTTP request for each attempt, on a connection that its thread keeps alive.
std::unique_ptr<Handler> MakeHttpHandler(HttpConfig config);

}  // namespace threadmill::service
