// Claiming quick tasks in the transaction that admits them, which spares each a write and a commit.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "service/backends/postgres/store/claim_queries.h"
#include "service/backends/postgres/transaction.h"
#include "service/base/mutex.h"

namespace threadmill::service::postgres {

// The room for claims that a pool's claimer shares with this replica's admissions. Thread-safe.
class ClaimRoom {
 public:
  struct Offer {
    std::int64_t room = 0;
    // Admission may claim tasks of these, until `end`.
    std::set<std::string> handlers = {};
    std::shared_ptr<const Pool::Routes> routes = {};
    Deadline end = {};
  };

  // Tasks that were stored as claimed, under one lease.
  struct Batch {
    std::vector<TaskRow> tasks = {};
    std::shared_ptr<const Pool::Routes> routes = {};
    Deadline asked = {};  // When their transaction was begun.
  };

  // For the claimer, which is about to claim up to `wanted` queued tasks. Returns how many it may.
  // Admission gets the rest of the room.
  std::int64_t Share(Offer offer, std::int64_t wanted) ABSL_LOCKS_EXCLUDED(mutex_);
  void OnClaimEnded() ABSL_LOCKS_EXCLUDED(mutex_);
  std::vector<Batch> TakeBatches() ABSL_LOCKS_EXCLUDED(mutex_);
  // Ends the offer. Returns whether no batch is left to take, nor on its way.
  bool Close() ABSL_LOCKS_EXCLUDED(mutex_);

  // For an admission to a pool that has `queued` tasks: reserves room for the first of `tasks`,
  // unless they would overtake a queued one. Returns how many, and sets the batch's routes.
  std::size_t Reserve(std::span<const NewTask* const> tasks, std::int64_t queued, Batch& batch)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // For `count` reserved tasks. The batch is empty if their commit failed.
  void Deliver(std::size_t count, Batch batch) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  Mutex mutex_;
  Offer offer_ ABSL_GUARDED_BY(mutex_);
  std::int64_t claiming_ ABSL_GUARDED_BY(mutex_) = 0;  // Queued tasks that the claimer is taking.
  std::int64_t reserved_ ABSL_GUARDED_BY(mutex_) = 0;  // Until the claimer takes them.
  std::vector<Batch> batches_ ABSL_GUARDED_BY(mutex_);
};

// One admission's use of a `ClaimRoom`. For one thread.
class DirectClaim {
 public:
  DirectClaim(ClaimRoom& room, const std::string& pool, const Context& context)
      : room_(room), pool_(pool), context_(context), batch_{.asked = context.clock.Now()} {}

  // Stores as claimed the first of `tasks` that it has room for, and returns how many.
  std::size_t Insert(Transaction& transaction, std::span<const NewTask* const> tasks,
                     std::int64_t queued);
  // After the commit. It hands them to the claimer.
  void Finish(bool is_committed);

 private:
  ClaimRoom& room_;
  const std::string& pool_;
  const Context& context_;
  ClaimRoom::Batch batch_;
  std::optional<Pending<ClaimRow>> rows_;
};

}  // namespace threadmill::service::postgres
