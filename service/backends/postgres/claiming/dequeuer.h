// Chooses which of a shared pool's queued tasks this replica claims.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "service/backends/postgres/claiming/queue_index.h"
#include "service/backends/postgres/claiming/start_limits.h"
#include "service/backends/postgres/transaction.h"

namespace threadmill::service::postgres {

struct ClaimRequest {
  std::map<std::string, std::int64_t> handlers = {};  // With the most for each.
  std::int64_t count = 0;
  // So many of those can start at once. The rest would wait for a thread, which only tasks of
  // `quick_handlers` may.
  std::int64_t free = 0;
  std::set<std::string> quick_handlers = {};
};

struct Claimed {
  std::vector<TaskRow> tasks =
      {};  // In the queue's order, with their requests and earlier attempts.
  // Under a rate: when these are too stale to start.
  Deadline start_by = kNever;
  // If there are fewer than were asked for, when it may be worth asking again.
  Deadline try_again_at = kNever;
};

// It keeps a `QueueIndex` up to date by reading the tasks that arrive, and claims by number those
// at its front. For one thread.
class Dequeuer {
 public:
  Dequeuer(const Pool& pool, const Context& context, Connection& connection)
      : pool_(pool), context_(context), connection_(connection) {}

  // The first half of a claim. If the pool has a rate or a cap, it takes the pool's `kClaims` lock.
  absl::Status Prepare();
  // How many tasks may be queued, as far as it has read.
  std::int64_t known_count() const { return has_read_all_ ? index_->size() : kNoLimit; }
  // Added to the service's clock, it gives the database's.
  Duration clock_offset() const { return clock_offset_; }
  // Between the halves: a task that the transaction ends no longer counts against a cap.
  void CountEnd(const std::string& key) { limits_->CountEnd(key); }
  // The second half, which commits the transaction. It leaves a task for which `is_held` is true.
  absl::StatusOr<Claimed> ClaimAndCommit(Transaction& transaction, ClaimRequest wanted,
                                         absl::FunctionRef<bool(std::int64_t)> is_held);

  // The rest is for a sample, which begins with this. It gives what the empty key and the pool use
  // of the limits.
  absl::StatusOr<LimitUsage> ReadUsage();
  // The longest that a task which could start has waited. `handlers` gives, for each that is not
  // held, how long ago it last was.
  absl::StatusOr<Duration> ReadLongestWait(const std::map<std::string, Duration>& handlers);
  // Forgets the index if it is mostly tasks that have left a queue of that depth.
  void DropIfStale(std::int64_t depth);
  // How long ago the oldest queued task fell due.
  absl::StatusOr<Duration> ReadOldestAge();

 private:
  using Entries = std::vector<QueueIndex::Entry>;

  // Makes a new index if the session, the settings or the handlers have changed.
  void Configure();
  Pending<Arrival> AskForArrivals();
  void AddArrivals(const std::vector<Arrival>& arrivals);
  Entries FindCandidates(std::int64_t count, std::map<std::string, std::int64_t> handlers);
  // Drops the candidates that it did not come to.
  absl::StatusOr<std::vector<StillQueued>> LockCandidates(Entries& candidates, std::int64_t count);
  std::vector<const StillQueued*> Choose(const Entries& candidates,
                                         const std::vector<StillQueued>& locked,
                                         ClaimRequest& wanted, bool& has_rested_key);
  // Removes those of `entries` that are not in `still_queued`. Returns how many.
  std::int64_t RemoveDeparted(const Entries& entries, const std::vector<StillQueued>& still_queued);
  void SetTimes(Claimed& claimed, bool has_more);

  const Pool& pool_;
  const Context& context_;
  Connection& connection_;
  std::shared_ptr<const PoolConfig> config_;
  std::optional<QueueIndex> index_;
  std::optional<StartLimits> limits_;
  std::int64_t session_number_ = 0;
  std::int64_t first_arrival_ = 0;  // No task that is still queued has an earlier one.
  std::int64_t last_arrival_ = 0;   // That has been read.
  bool has_read_all_ = false;
  // So many more candidates than it needs go into a claim, since others may have taken them.
  std::int64_t spare_ = 0;
  Deadline asked_;  // No later than the database's time in `limits_`.
  Duration clock_offset_ = Duration::min();
  Duration usual_latency_ = {};  // From `asked_` to the commit's answer.
};

}  // namespace threadmill::service::postgres
