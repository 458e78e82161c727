// The `postgres` section, and what it asks of the rest.
#pragma once

#include "service/config/config.h"
#include "service/config/node.h"
#include "service/config/sources.h"

namespace threadmill::service {

// `node` is null if there is no such section. `config` has its limits, pools and handlers.
void ReadPostgres(const Node* node, const Node& pools, Sources& sources, Config& config);

}  // namespace threadmill::service
