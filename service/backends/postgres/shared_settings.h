// The settings of a durable pool that were changed for all replicas, and the holds on its
// handlers that any replica has stored.
#pragma once

#include <atomic>
#include <map>
#include <string>

#include "service/backends/postgres/context.h"
#include "service/backends/postgres/store/connection.h"
#include "service/base/mutex.h"

namespace threadmill::service::postgres {

// Thread-safe.
class SharedSettings {
 public:
  SharedSettings(Pool& pool, const Context& context) : pool_(pool), context_(context) {}

  // As `Pool::Share`.
  absl::Status Store(const PoolChanges& changes, const PoolConfig& in_file)
      ABSL_LOCKS_EXCLUDED(mutex_);

  // For the pool's claimer. It applies what is new, if a look is due. Returns false while the pool
  // or `routes` may lack one that was stored before they were loaded.
  bool Sync(Connection& connection, const std::shared_ptr<const Pool::Routes>& routes)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void OnChanged() { hinted_ = true; }

 private:
  Pool& pool_;
  const Context& context_;
  std::atomic<bool> hinted_ = false;
  Deadline next_look_;
  std::weak_ptr<const Pool::Routes> synced_routes_;  // They stand for one load of the file.
  std::map<std::string, absl::Time> hold_ends_;      // Those applied, by handler.
  bool has_synced_ = false;

  Mutex mutex_;
  std::map<std::string, std::int64_t> versions_ ABSL_GUARDED_BY(mutex_);  // Those applied.
};

}  // namespace threadmill::service::postgres
