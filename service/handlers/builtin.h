// Handlers that need no program, for trying the server out and measuring it.
#pragma once

#include <memory>

#include "service/config/config.h"
#include "service/handlers/handler.h"

namespace threadmill::service {

std::unique_ptr<Handler> MakeBuiltinHandler(Builtin builtin);

}  // namespace threadmill::service
