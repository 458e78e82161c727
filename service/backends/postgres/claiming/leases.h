// Keeps this replica's claims alive.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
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
  void Add(const std::shared_ptr<Claim>& claim) ABSL_LOCKS_EXCLUDED(mutex_) {
    Held earlier;
    {
      const Lock lock(mutex_);
      earlier = std::exchange(held_[claim->number()], {claim});
    }
    if (earlier.claim) earlier.claim->Stop(StopCause::kLeaseLost);
  }

  void Remove(const Claim& claim) ABSL_LOCKS_EXCLUDED(mutex_) {
    const Lock lock(mutex_);
    const auto found = held_.find(claim.number());
    if (found != held_.end() && found->second.claim.get() == &claim) held_.erase(found);
  }

  bool IsLatest(const Claim& claim) const ABSL_LOCKS_EXCLUDED(mutex_) {
    const Lock lock(mutex_);
    const auto found = held_.find(claim.number());
    return found != held_.end() && found->second.claim.get() == &claim;
  }

  bool Holds(std::int64_t number) const ABSL_LOCKS_EXCLUDED(mutex_) {
    const Lock lock(mutex_);
    return held_.contains(number);
  }

 private:
  // However long the lease, a log or progress is at most this stale.
  static constexpr std::chrono::milliseconds kLongestInterval{500};

  // It waits for no lock, so it cannot deadlock with a write of results. It returns a row for each
  // claim, which must be in the order of their numbers: whether it still stands, was renewed, and
  // is to be cancelled.
  static constexpr const char* kRenew = R"(
WITH renewed AS (
  UPDATE threadmill_tasks SET alarm = now() + @lease,
    thread_name = @thread_names[width_bucket(number, @numbers)],
    log = coalesce(nullif(@logs[width_bucket(number, @numbers)], ''), log),
    log_end = @log_ends[width_bucket(number, @numbers)],
    progress = @progress[width_bucket(number, @numbers)],
    progress_message = @progress_messages[width_bucket(number, @numbers)]
  WHERE number = ANY (ARRAY(
    SELECT number FROM threadmill_tasks
    WHERE number = ANY (@numbers) AND state = {RUNNING}
      AND claim = @fences[width_bucket(number, @numbers)]
    FOR UPDATE SKIP LOCKED))
  RETURNING number
)
SELECT cancelled IS NOT NULL, number IN (SELECT number FROM renewed), cancelled
FROM (SELECT *, (SELECT cancelled FROM threadmill_tasks t
                 WHERE t.number = c.number AND t.claim = c.claim AND t.state = {RUNNING})
      FROM unnest(@numbers, @fences) WITH ORDINALITY AS c (number, claim, n)) AS claims
ORDER BY n)";

  struct Held {
    std::shared_ptr<Claim> claim;
    std::int64_t published_log_end = 0;
  };

  Deadline Step() override ABSL_LOCKS_EXCLUDED(mutex_) {
    const Duration lease = context_.config.lease;
    const Deadline asked = context_.clock.Now();
    const Deadline next = After(std::min<Duration>(lease / 8, kLongestInterval));
    std::vector<Held> batch;
    {
      const Lock lock(mutex_);
      for (const auto& [number, held] : held_) batch.push_back(held);
    }
    std::ranges::sort(batch, {}, [](const Held& held) { return held.claim->number(); });
    // It asks even with nothing to renew, so that it finds a dead connection before a lease needs
    // it.
    std::vector<std::string> new_logs;
    std::vector<std::optional<Progress>> progress;
    for (Held& held : batch) {
      const TaskOutput& output = held.claim->output();
      OutputExtent extent = output.extent();
      LogTail log =
          extent.log_end == held.published_log_end ? LogTail{"", extent.log_end} : output.ReadLog();
      held.published_log_end = log.end;
      new_logs.push_back(std::move(log.bytes));
      progress.push_back(std::move(extent.progress));
    }
    const absl::StatusOr<Rows> rows = connection_.Run(
        kRenew,
        {{"numbers", Bigints(batch, [](auto& held) { return held.claim->number(); })},
         {"fences", Bigints(batch, [](auto& held) { return held.claim->fence(); })},
         {"thread_names", Byteas(batch, [](auto& held) { return held.claim->thread_name(); })},
         {"logs", SparseByteas(new_logs)},
         {"log_ends", Bigints(batch, std::mem_fn(&Held::published_log_end))},
         {"progress", Bigints(progress, TaskRow::Millionths)},
         {"progress_messages", SparseByteas(progress, [](auto& p) { return p ? p->message : ""; })},
         {"lease", Interval(lease)}});
    for (int i = 0; rows.ok() && i < rows->size(); ++i) {
      Row row = (*rows)[i];
      Claim& claim = *batch[i].claim;
      const bool stands = row.Integer() != 0;
      const bool renewed = row.Integer() != 0;
      const bool cancelled = row.Integer() != 0;
      if (!stands) claim.Stop(StopCause::kLeaseLost);
      if (renewed) {
        claim.Renew(asked);
        const Lock lock(mutex_);
        const auto found = held_.find(claim.number());
        if (found != held_.end() && found->second.claim == batch[i].claim) found->second = batch[i];
      }
      if (cancelled) claim.Stop(StopCause::kCancelled);
    }
    return next;
  }

  Connection connection_;
  const Context& context_;

  mutable Mutex mutex_;
  absl::flat_hash_map<std::int64_t, Held> held_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service::postgres
