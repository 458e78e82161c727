// Which tasks a claim takes in a fair pool, and when each key's next turn is.

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "service/model/pool_settings.h"

namespace threadmill::service::postgres {

// A key whose turn has come. Times are the database's.
struct DueKey {
  struct Queued {
    std::int64_t number;
    std::int64_t place;
    std::string handler;
  };

  std::int64_t rank = 0;
  Deadline turn = {};
  bool was_asleep = false;  // It is here only because one of its tasks has ended.
  std::int64_t running = 0;
  TokenBucket bucket = {};
  std::vector<Queued> first_tasks = {};
};

// What to store for a key.
struct NextTurn {
  std::int64_t rank = 0;
  Deadline turn = {};
  Deadline empty_at = {};
  std::int64_t next_place = kNoLimit;  // Of a task that it is known to have left.
  bool is_capped = false;
  bool owes_time = false;  // To its rate, so it is kept even if it has no task.
};

struct FairPlan {
  std::vector<std::int64_t> numbers;
  std::vector<NextTurn> turns;  // A key that is left out keeps its place.
  std::int64_t most_used = 0;   // By a key that could have started more than its `first_tasks`.
};

// Goes round `keys`, in order, until it has `count` tasks or none may start. `handlers` gives the
// most for each.
FairPlan PlanFairClaim(std::vector<DueKey> keys, std::int64_t count,
                       std::map<std::string, std::int64_t> handlers, const PoolConfig& config,
                       Deadline now);

}  // namespace threadmill::service::postgres
