// Claims stored tasks into one pool's executor, and writes back what came of them.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "service/backends/postgres/claiming/dequeuer.h"
#include "service/backends/postgres/claiming/outcomes.h"
#include "service/backends/postgres/claiming/prefetch_window.h"
#include "service/backends/postgres/claiming/publisher.h"
#include "service/backends/postgres/claiming/queue_sampler.h"
#include "service/backends/postgres/durable_pool.h"
#include "service/base/background_loop.h"
#include "service/base/mutex.h"

namespace threadmill::service::postgres {

// What all of a replica's claimers share.
struct ClaimResources {
  explicit ClaimResources(const Context& context)
      : leases(context), spare_connection(context.config.url, "outcomes") {
    spare_connection.ExtendTimeouts();
  }

  Leases leases;
  // On this, one claimer at a time writes a large batch of outcomes while it claims on its own.
  Connection spare_connection;
  std::mutex spare_mutex;
};

// It holds no more claims than the pool has room to run, and those that its `PrefetchWindow`
// allows. `loop` takes its steps, on `connection`. The rest is thread-safe.
class Claimer {
 public:
  Claimer(std::shared_ptr<DurablePool> pool, const Context& context, ClaimResources& shared,
          BackgroundLoop& loop, Connection& connection)
      : pool_(std::move(pool)),
        context_(context),
        shared_(shared),
        loop_(loop),
        connection_(connection) {}

  // Takes a step if one is due. Returns when the next is, by the service's clock.
  Deadline Step();

  void OnHint(const Hint& hint);
  // The pool's settings or run state, or whether a handler can take work, may have changed.
  void OnPoolChanged();

  // These two are for a pool of remote workers.
  void OnSlotsFreed() { Wake(); }
  // Takes the running tasks of one new lease, which was asked for at `asked`. Returns an entry for
  // each, or UNAVAILABLE if it has finished.
  absl::StatusOr<std::vector<Task>> Adopt(std::vector<TaskRow> tasks, const Pool::Routes& routes,
                                          Deadline asked, Duration clock_offset)
      ABSL_LOCKS_EXCLUDED(mutex_);

  DurablePool& pool() const { return *pool_; }
  // Whether the pool has stopped, and nothing is left to write.
  bool finished() const { return finished_; }

 private:
  // How many more tasks the pool could start now.
  struct Room {
    std::int64_t threads = 0;
    std::int64_t tasks = 0;  // More than that, if a thread can run several.
    std::int64_t ahead = 0;  // Both include so many that would wait for a thread.
    std::map<std::string, std::int64_t> handlers = {};  // With remote workers, how many of each.
  };

  struct InPool : PublishedClaim {
    Ticket ticket = {};
    Deadline put_back_at = kNever;  // Unless it has started.
  };

  using Routes = std::shared_ptr<const Pool::Routes>;

  void Wake();
  Deadline ClaimStep();
  Deadline PublishStep();
  void OnClaimDone(std::shared_ptr<Claim> claim) ABSL_LOCKS_EXCLUDED(mutex_);
  bool Collect() ABSL_LOCKS_EXCLUDED(mutex_);
  void CountOutcome(const Claim& claim, const AttemptOutcome& outcome, Deadline now);
  // Puts back all that have not started, if any of them is due to be by `time`.
  void ReleaseQueuedClaims(Deadline time);
  std::int64_t CountAhead(int limit, int width) const;
  Room CountRoom(const Pool::Routes& routes, int limit, int width);
  Room CountRemoteRoom(const Pool::Routes& routes);
  // Returns false if claims are on their way to it.
  bool Finish() ABSL_LOCKS_EXCLUDED(mutex_);
  Task EntryOf(const std::shared_ptr<Claim>& claim) const;
  // Returns when a handler that it leaves out can next be claimed for.
  Deadline ChooseHandlers(const Room& room, const Pool::Routes& routes, ClaimRequest& wanted) const;
  absl::Status WriteAndClaim(const Room& room, const Routes& routes);
  absl::Status WriteOutcomes(Connection& connection);
  // With `writes_outcomes`, in the same transaction.
  absl::Status ClaimTasks(const Room& room, const Routes& routes, bool writes_outcomes);
  ClaimRoom::Offer MakeOffer(const Room& room, const Routes& routes,
                             const ClaimRequest& wanted) const;
  void DispatchDirectClaims();
  void Dispatch(Claimed claimed, std::int64_t free, const Pool::Routes& routes, Deadline asked)
      ABSL_LOCKS_EXCLUDED(mutex_);

  const std::shared_ptr<DurablePool> pool_;
  const Context& context_;
  const ServiceClock& clock_ = context_.clock;
  ClaimResources& shared_;
  BackgroundLoop& loop_;
  Connection& connection_;
  Dequeuer dequeuer_{*pool_, context_, connection_};
  QueueSampler sampler_{*pool_, dequeuer_, connection_};
  Outcomes outcomes_{pool_->name(), clock_};
  PrefetchWindow prefetch_;
  absl::flat_hash_map<std::int64_t, InPool> in_pool_;  // By task number.
  Deadline next_step_;
  Deadline next_claim_;
  Deadline next_publication_;
  Deadline next_put_back_ = kNever;
  Deadline linger_until_;
  bool has_released_claim_ = false;  // Among the outcomes that were last collected.
  std::atomic<bool> is_woken_ = true;
  std::atomic<bool> may_have_tasks_ = false;
  std::atomic<bool> must_check_claims_ = false;
  std::atomic<bool> finished_ = false;

  Mutex mutex_;
  std::vector<std::shared_ptr<Claim>> done_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<Claim>> adopted_ ABSL_GUARDED_BY(mutex_);  // Not yet in `in_pool_`.
  // How many must be done before a step is taken ahead of `linger_until_`.
  std::size_t awaited_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace threadmill::service::postgres
