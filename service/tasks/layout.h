// The pools and handlers that one configuration calls for.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "service/config/config.h"
#include "service/tasks/news.h"
#include "service/tasks/pool.h"
#include "service/tasks/route.h"
#include "threadmill/executor.h"

namespace threadmill::service {

// Immutable once made. A reload makes the next one, which shares whatever did not change.
struct Layout {
  // Applies `next_config` to the pools that remain, and starts the new pools and handlers; or
  // fails and changes nothing. A handler that is no longer needed is destroyed on `janitor`.
  absl::StatusOr<Layout> Next(const Config& next_config, News& news, Executor& janitor) const;

  // Says whether `update` would suit the pool and its handlers. An error begins with the setting.
  absl::Status Check(Pool& pool, const PoolUpdate& update) const;

  Config config = {};
  std::map<std::string, std::shared_ptr<Pool>> pools = {};
  std::map<std::string, std::shared_ptr<const Route>> routes = {};
  // Pools that were removed, and may still be draining.
  std::vector<std::shared_ptr<Pool>> removed = {};
};

}  // namespace threadmill::service
