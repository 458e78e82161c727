// One entry of `pools`.
#pragma once

#include <string>
#include <vector>

#include "service/config/config.h"
#include "service/config/node.h"

namespace threadmill::service {

// Each is also a flag of `serve`.
const std::vector<std::string>& PoolKeys();

PoolConfig ReadPool(const Node& node, bool has_worker, const Limits& limits,
                    std::vector<std::string>& warnings);

}  // namespace threadmill::service
