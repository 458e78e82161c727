// Keeps this replica's claims alive.
#pragma once

#include <cstdint>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "service/backends/postgres/claiming/claim.h"
#include "service/backends/postgres/context.h"
#include "service/backends/postgres/store/connection.h"
#include "service/base/background_loop.h"
#include "service/base/mutex.h"

namespace threadmill::service::postgres {

// It has its own connection, so no large result delays a renewal. A renewal also publishes the log
// and progress, and learns of a cancel, so wake it when there may be one. Thread-safe.
class Leases final : public BackgroundLoop {
 public:
  explicit Leases(const Context& context)
      : connection_(context.config.url, "leases"), context_(context) {}

  // An earlier claim on the same task has lost its lease, and is stopped.
  void Add(const std::shared_ptr<Claim>& claim) ABSL_LOCKS_EXCLUDED(mutex_);
  void Remove(const Claim& claim) ABSL_LOCKS_EXCLUDED(mutex_);

  bool IsLatest(const Claim& claim) const ABSL_LOCKS_EXCLUDED(mutex_);
  bool Holds(std::int64_t number) const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Held {
    std::shared_ptr<Claim> claim;
    std::int64_t published_log_end = 0;
  };

  Deadline Step() override ABSL_LOCKS_EXCLUDED(mutex_);

  Connection connection_;
  const Context& context_;

  mutable Mutex mutex_;
  absl::flat_hash_map<std::int64_t, Held> held_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service::postgres
