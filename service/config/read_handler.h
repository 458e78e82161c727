// One entry of `handlers`.
#pragma once

#include <string>
#include <vector>

#include "service/config/config.h"
#include "service/config/node.h"
#include "service/config/sources.h"

namespace threadmill::service {

// Checks all but that its pool exists.
HandlerConfig ReadHandler(const Node& node, Sources& sources, std::vector<std::string>& warnings);

}  // namespace threadmill::service
