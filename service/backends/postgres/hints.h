// How the parts of the store tell one another, on every replica, that the database has changed.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "service/backends/postgres/task_row.h"
#include "threadmill/duration.h"

namespace threadmill::service::postgres {

// Give a hint after the commit that it speaks of. Any may be lost, since polling finds the same.
// Thread-safe, and nothing blocks.
class Hints {
 public:
  virtual ~Hints() = default;

  virtual void Queued(const std::string& pool) = 0;
  // An alarm was set for that long from now.
  virtual void AlarmSet(Duration after) = 0;
  virtual void CancelRequested() = 0;
  virtual void Ended(std::int64_t number) = 0;
  // With the whole of each result, which spares this replica's waiters a query.
  virtual void Ended(std::vector<std::shared_ptr<const TaskRow>> results) = 0;
};

}  // namespace threadmill::service::postgres
