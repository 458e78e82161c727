// Claims stored tasks into one local pool, and writes back what came of them.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "service/base/mutex.h"
#include "service/postgres/exchange.h"
#include "service/postgres/hints.h"
#include "service/postgres/leases.h"
#include "service/postgres/routine.h"
#include "service/tasks/control.h"

namespace threadmill::service::postgres {

// It holds no more claims than the pool has threads. Thread-safe.
class Feeder final : public Routine {
 public:
  struct Context {
    const PostgresConfig& config;
    Control& control;
    Leases& leases;
    TimerQueue& timers;
    Hints& hints;
  };

  Feeder(std::shared_ptr<Pool> pool, const Context& context)
      : pool_(std::move(pool)),
        context_(context),
        connection_(context.config.url, "pool " + pool_->name()) {
    connection_.Persevere();
  }

  // The queue may have more.
  void OnQueued();
  // The pool's settings or run state, or a handler's fitness, may have changed.
  void OnNews();

  const Pool& pool() const { return *pool_; }
  // Whether the pool has stopped, and nothing is left to write.
  bool finished() const { return finished_; }

 private:
  struct Turn;
  using Claims = std::vector<std::shared_ptr<Claim>>;

  Deadline Step() override;
  void OnTurnOver(std::shared_ptr<Claim> claim) ABSL_LOCKS_EXCLUDED(mutex_);
  bool Collect() ABSL_LOCKS_EXCLUDED(mutex_);
  void Recall();
  absl::Status Trade(std::int64_t free_threads, QueueOrder order);
  void Announce(std::vector<TaskRow> written, std::span<Report> reports);
  void Dispatch(std::vector<Claimed> claimed, const Layout& layout, Deadline asked)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void GiveUpReports(RunState state);

  const std::shared_ptr<Pool> pool_;
  const Context context_;
  Connection connection_;
  absl::flat_hash_map<const Claim*, Ticket> in_pool_;
  std::vector<Report> unwritten_;
  QueuePosition from_;
  Deadline next_claim_;
  Deadline next_rewind_;
  Deadline linger_until_;
  std::atomic<bool> hinted_ = false;
  std::atomic<bool> finished_ = false;

  Mutex mutex_;
  Claims over_ ABSL_GUARDED_BY(mutex_);
  // How many of them are worth a step.
  std::size_t awaited_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace threadmill::service::postgres
