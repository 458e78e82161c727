// Does what time calls for: due tasks, expiry, lost leases and retention. It also checks the tasks
// that come from SQL.
#pragma once

#include <atomic>
#include <cstdint>

#include "service/backends/postgres/context.h"
#include "service/backends/postgres/store/connection.h"
#include "service/base/background_loop.h"
#include "service/base/mutex.h"

namespace threadmill::service::postgres {

// Every replica sweeps every pool's tasks, and skips the rows that another has locked.
// Thread-safe.
class Sweeper final : public BackgroundLoop {
 public:
  explicit Sweeper(Context& context)
      : connection_(context.config.url, "sweeper"), context_(context) {
    connection_.ExtendTimeouts();
  }

  // Has it look at the alarms no later than `time`.
  void SweepBy(Deadline time) ABSL_LOCKS_EXCLUDED(mutex_);
  void OnSubmittedFromSql() {
    has_submissions_ = true;
    SweepBy(Clock::now());
  }

  std::int64_t evictions() const { return evictions_; }

 private:
  Deadline Step() override ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status AdvanceDueTasks();
  absl::Status CheckFromSql(bool polls);
  absl::Status Maintain();
  absl::Status Evict();

  Connection connection_;
  Context& context_;
  Deadline last_sweep_;
  Deadline next_maintenance_;
  Deadline next_fold_;
  Deadline evict_from_;
  std::atomic<bool> has_submissions_ = false;
  std::atomic<std::int64_t> evictions_ = 0;

  Mutex mutex_;
  Deadline next_sweep_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service::postgres
