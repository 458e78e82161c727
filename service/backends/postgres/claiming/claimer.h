// Claims stored tasks into one pool's executor, and writes back what came of them.
#pragma once

#include <atomic>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "service/backends/postgres/claiming/claim.h"
#include "service/backends/postgres/claiming/leases.h"
#include "service/backends/postgres/claiming/limited_claim.h"
#include "service/backends/postgres/claiming/prefetch_window.h"
#include "service/backends/postgres/claiming/queue_sampler.h"
#include "service/backends/postgres/claiming/write_and_claim.h"
#include "service/backends/postgres/durable_pool.h"
#include "service/backends/postgres/store/connection.h"
#include "service/base/background_loop.h"
#include "service/base/mutex.h"

namespace threadmill::service::postgres {

// It holds no more claims than the pool has room to run, and its `prefetch`. Thread-safe.
class Claimer final : public BackgroundLoop {
 public:
  Claimer(std::shared_ptr<DurablePool> pool, const Context& context, Leases& leases)
      : pool_(std::move(pool)),
        context_(context),
        leases_(leases),
        connection_(context.config.url, "pool " + pool_->name()) {
    connection_.ExtendTimeouts();
  }

  // The queue may have more.
  void OnQueued();
  // The pool's settings or run state, or whether a handler can take work, may have changed.
  void OnPoolChanged();

  DurablePool& pool() const { return *pool_; }
  // Whether the pool has stopped, and nothing is left to write.
  bool finished() const { return finished_; }

 private:
  // How many more tasks the pool could start now.
  struct Room {
    std::int64_t threads = 0;
    std::int64_t tasks = 0;  // More than that, if a thread can run several.
    std::int64_t ahead = 0;  // Both include so many that would wait for a thread.
  };

  struct InPool {
    Ticket ticket = {};
    Deadline put_back_at = kNever;  // Unless it has started.
  };

  using Claims = std::vector<std::shared_ptr<Claim>>;

  Deadline Step() override;
  Deadline ClaimStep();
  void OnClaimDone(std::shared_ptr<Claim> claim) ABSL_LOCKS_EXCLUDED(mutex_);
  bool Collect() ABSL_LOCKS_EXCLUDED(mutex_);
  // Those that are to be put back by `time`.
  void ReleaseQueuedClaims(Deadline time);
  std::int64_t CountAhead(int limit, int width) const;
  Room CountRoom(int limit, int width);
  absl::Status WriteAndClaimOnce(Room room);
  // Returns when a handler that it leaves out can next be claimed for.
  Deadline ChooseHandlers(Room room, const Pool::Routes& routes, ClaimRequest& wanted) const;
  void ReportWritten(std::vector<TaskRow> written, std::span<Report> reports);
  void Dispatch(std::vector<Claimed> claimed, const Pool::Routes& routes, Deadline asked,
                Deadline start_by) ABSL_LOCKS_EXCLUDED(mutex_);
  void GiveUpReports(std::vector<Report>& reports, RunState state);
  void ResumeReports(RunState state);

  const std::shared_ptr<DurablePool> pool_;
  const Context& context_;
  const ServiceClock& clock_ = context_.clock;
  Leases& leases_;
  Connection connection_;
  LimitedClaim limited_{connection_, clock_, context_.config.lease};
  QueueSampler sampler_;
  absl::flat_hash_map<const Claim*, InPool> in_pool_;
  PrefetchWindow prefetch_;
  Deadline next_put_back_ = kNever;
  std::vector<Report> unwritten_;
  std::vector<Report> postponed_;  // Their rows were locked.
  Deadline next_rewrite_;
  int rewrites_ = 0;  // In a row, that met a lock.
  QueuePosition from_;
  Deadline next_claim_;
  Deadline next_rewind_;
  Deadline linger_until_;
  std::atomic<bool> hinted_ = false;
  std::atomic<bool> finished_ = false;

  Mutex mutex_;
  Claims done_ ABSL_GUARDED_BY(mutex_);
  // How many must be done before a step is taken ahead of `linger_until_`.
  std::size_t awaited_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace threadmill::service::postgres
