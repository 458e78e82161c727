// Lists stored tasks, on a connection of its own.
#pragma once

#include <optional>
#include <string>

#include "service/backends/backend.h"
#include "service/backends/postgres/store/connection.h"
#include "service/base/mutex.h"
#include "service/base/status.h"

namespace threadmill::service::postgres {

// Thread-safe. Everything here blocks.
class Lister {
 public:
  explicit Lister(const PostgresConfig& config) : connection_(config.url, "listing") {}

  absl::Status Open() ABSL_LOCKS_EXCLUDED(mutex_);

  // As `Backend::List`.
  absl::StatusOr<Tasks> List(const TaskListing& listing, const std::string& after)
      ABSL_LOCKS_EXCLUDED(mutex_);

  // As `Backend::FindRequest`.
  absl::StatusOr<std::optional<Request>> FindRequest(const std::string& id)
      ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  Mutex mutex_;
  Connection connection_ ABSL_GUARDED_BY(mutex_);
  Deadline last_listed_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service::postgres
