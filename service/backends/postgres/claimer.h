// Claims stored tasks into one local pool, and writes back what came of them.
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
#include "service/backends/postgres/background_loop.h"
#include "service/backends/postgres/claim.h"
#include "service/backends/postgres/connection.h"
#include "service/backends/postgres/durable_pool.h"
#include "service/backends/postgres/leases.h"
#include "service/base/mutex.h"

namespace threadmill::service::postgres {

struct Report {
  std::shared_ptr<Claim> claim;
  AttemptOutcome outcome;  // QUEUED puts the task back.
  std::string output;
  LogTail log;
  std::optional<Progress> progress;
};

// A point in a queue. The default one is its head.
struct QueuePosition {
  std::int64_t rank = std::numeric_limits<std::int64_t>::min();
  std::int64_t place = std::numeric_limits<std::int64_t>::min();
  auto operator<=>(const QueuePosition&) const = default;
};

struct ClaimRequest {
  std::string pool;
  std::map<std::string, std::int64_t> handlers = {};  // With the most for each.
  std::int64_t count = 0;
  QueuePosition from = {};
};

struct Claimed {
  Claim::Terms terms;
  QueuePosition position = {};
};

struct WrittenAndClaimed {
  // The tasks of the reports that passed the fence, as they now stand, without output or log.
  std::vector<TaskRow> written;
  std::vector<Claimed> claimed;
  std::set<std::int64_t> locked;  // The tasks whose reports must be made again.
};

// No two reports may be for the same task. It is safe to repeat them after an error.
absl::StatusOr<WrittenAndClaimed> WriteAndClaim(Connection& connection,
                                                std::span<const Report> reports,
                                                const ClaimRequest& wanted, Duration lease,
                                                const Retention& retention);

// It holds no more claims than the pool has room to run. Thread-safe.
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

  const Pool& pool() const { return *pool_; }
  // Whether the pool has stopped, and nothing is left to write.
  bool finished() const { return finished_; }

 private:
  // How many more tasks the pool could start now.
  struct Room {
    std::int64_t threads = 0;
    std::int64_t tasks = 0;  // More than that, if a thread can run several.
  };

  using Claims = std::vector<std::shared_ptr<Claim>>;

  Deadline Step() override;
  void OnClaimDone(std::shared_ptr<Claim> claim) ABSL_LOCKS_EXCLUDED(mutex_);
  bool Collect() ABSL_LOCKS_EXCLUDED(mutex_);
  void ReleaseQueuedClaims();
  Room CountRoom(const PoolSettings& settings, int width);
  absl::Status WriteAndClaimOnce(Room room, QueueOrder order);
  void ReportWritten(std::vector<TaskRow> written, std::span<Report> reports);
  void Dispatch(std::vector<Claimed> claimed, const Pool::Routes& routes, Deadline asked)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void GiveUpReports(std::vector<Report>& reports, RunState state);
  void ResumeReports(RunState state);

  const std::shared_ptr<DurablePool> pool_;
  const Context& context_;
  Leases& leases_;
  Connection connection_;
  absl::flat_hash_map<const Claim*, Ticket> in_pool_;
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
