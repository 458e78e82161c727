// A process for each attempt.
#pragma once

#include <memory>

#include "service/config/config.h"
#include "service/handlers/handler.h"

namespace threadmill::service {

std::unique_ptr<Handler> MakeCommandHandler(CommandConfig config, ParamConfigs params);

}  // namespace threadmill::service
