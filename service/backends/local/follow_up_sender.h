// Submits the follow-ups of one local pool's tasks.
#pragma once

#include <memory>
#include <set>
#include <string>

#include "service/backends/backend.h"
#include "service/base/mutex.h"

namespace threadmill::service {

// Thread-safe.
class FollowUpSender {
 public:
  // What a task holds from its start, so that a drain or a full pool cannot lose its follow-up.
  struct Promise {
    std::shared_ptr<Pool> target;  // Null if that was shut down already.
    // The target's, if that is in memory. Otherwise the task's own pool's, which then does not
    // terminate before the follow-up is stored.
    Reservation reservation;
  };

  explicit FollowUpSender(const BackendContext& context) : context_(context) {}

  // Null if `route` has no `on_end`.
  static std::unique_ptr<Promise> Prepare(const Route& route, Pool& own);
  // For a task that has ended, with no lock held.
  void Send(const TaskHandle& ended, std::shared_ptr<Pool> own, std::shared_ptr<const Route> route,
            Promise promise) ABSL_LOCKS_EXCLUDED(mutex_);
  // Logs those that still wait for the database as lost, and any that come later and cannot be
  // made.
  void GiveUp() ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Pending;

  void Submit(const std::shared_ptr<Pending>& pending) ABSL_LOCKS_EXCLUDED(mutex_);
  void OnAnswer(const std::shared_ptr<Pending>& pending, const absl::Status& refusal)
      ABSL_LOCKS_EXCLUDED(mutex_);

  const BackendContext& context_;
  Mutex mutex_;
  std::set<std::shared_ptr<Pending>> pending_ ABSL_GUARDED_BY(mutex_);  // The budget limits these.
  bool has_given_up_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace threadmill::service
