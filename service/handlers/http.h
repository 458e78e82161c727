// An HTTP request for each attempt, on a connection that its thread keeps alive.
#pragma once

#include <memory>

#include "service/config/config.h"
#include "service/handlers/handler.h"

namespace threadmill::service {

std::unique_ptr<Handler> MakeHttpHandler(HttpConfig config);

}  // namespace threadmill::service
