// A handler's `http` key.
#pragma once

#include "service/config/config.h"
#include "service/config/node.h"
#include "service/config/sources.h"

namespace threadmill::service {

HttpConfig ReadHttp(const Node& node, Sources& sources);

}  // namespace threadmill::service
