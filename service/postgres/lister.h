// Lists stored tasks, on a connection of its own.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "service/base/mutex.h"
#include "service/postgres/connection.h"
#include "service/tasks/store.h"

namespace threadmill::service::postgres {

// Thread-safe. Everything here blocks.
class Lister {
 public:
  explicit Lister(const PostgresConfig& config) : connection_(config.url, "listing") {}

  absl::Status Open() ABSL_LOCKS_EXCLUDED(mutex_);
  // As `Store::List`.
  absl::StatusOr<std::vector<Store::Handle>> List(const TaskFilter& filter,
                                                  const std::string& after)
      ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  Mutex mutex_;
  Connection connection_ ABSL_GUARDED_BY(mutex_);
  Deadline last_listed_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service::postgres
