// Does what time calls for: due tasks, expiry, lost leases and retention. It also takes in the
// tasks that come from SQL, and stores this replica's report.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "service/backends/postgres/postgres_backend.h"
#include "service/backends/postgres/upkeep/eviction.h"
#include "service/base/background_loop.h"
#include "service/base/mutex.h"

namespace threadmill::service::postgres {

// Every replica sweeps every pool's tasks, and skips the rows that another has locked.
// Thread-safe.
class Sweeper final : public BackgroundLoop {
 public:
  Sweeper(const Context& context, Reporter report)
      : connection_(context.config.url, "sweeper"), context_(context), report_(std::move(report)) {
    connection_.ExtendTimeouts();
  }

  // Has it look for due tasks no later than `time`.
  void SweepBy(Deadline time) ABSL_LOCKS_EXCLUDED(mutex_);

  const Connection& connection() const { return connection_; }
  std::int64_t evictions() const { return evictions_; }

 private:
  Deadline Step() override ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status AdvanceDueTasks();
  absl::Status RecoverLostTasks();
  absl::Status Maintain();

  Connection connection_;
  const Context& context_;
  const Reporter report_;
  Evictor evictor_;
  std::int64_t stored_payload_limit_ = 0;
  Deadline last_sweep_;
  Deadline next_maintenance_;
  Deadline next_report_;
  Deadline evict_from_;
  std::atomic<std::int64_t> evictions_ = 0;

  Mutex mutex_;
  Deadline next_sweep_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service::postgres
