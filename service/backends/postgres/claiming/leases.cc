#include "service/backends/postgres/claiming/leases.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace threadmill::service::postgres {
namespace {

// However long the lease, a log or progress is at most this stale.
constexpr std::chrono::milliseconds kLongestInterval{500};

// It waits for no lock, so it cannot deadlock with a write of results. It returns a row for each
// claim, which must be in the order of their numbers: whether it still stands, was renewed, and
// is to be cancelled.
constexpr const char* kRenew = R"(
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

}  // namespace

void Leases::Add(const std::shared_ptr<Claim>& claim) {
  Held earlier;
  {
    const Lock lock(mutex_);
    earlier = std::exchange(held_[claim->number()], {claim});
  }
  if (earlier.claim) earlier.claim->Stop(StopCause::kLeaseLost);
}

void Leases::Remove(const Claim& claim) {
  const Lock lock(mutex_);
  const auto found = held_.find(claim.number());
  if (found != held_.end() && found->second.claim.get() == &claim) held_.erase(found);
}

bool Leases::IsLatest(const Claim& claim) const {
  const Lock lock(mutex_);
  const auto found = held_.find(claim.number());
  return found != held_.end() && found->second.claim.get() == &claim;
}

bool Leases::Holds(std::int64_t number) const {
  const Lock lock(mutex_);
  return held_.contains(number);
}

Deadline Leases::Step() {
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

}  // namespace threadmill::service::postgres
