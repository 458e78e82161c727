// An attempt in a slot that has no thread.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "service/execution/dispatcher.h"

namespace threadmill::service {

// Call `End`, unless `attempt` is null, and then `Complete`. For one thread at a time.
class SlotAttempt {
 public:
  // Starts the attempt of an entry that the executor has put in one of `worker`'s slots. An entry
  // that has not been through the executor is for an attempt that the worker is running already.
  SlotAttempt(Task entry, const std::string& worker);

  // Null if it was over as it began. These two are valid until `End`.
  const Attempt* attempt() const { return attempt_; }
  const Route& route() const { return started_.runner.route(); }
  PendingAttempt& pending() const { return *pending_; }
  absl::Time start_time() const { return started_.start_time; }
  bool is_stored() const { return started_.is_stored; }

  // The pool learns of the result, so that a breaker can open before the slot is filled again.
  void End(AttemptResult result);
  // The task moves on. `on_stored` may be null, and is called as in `PendingAttempt::WhenStored`.
  void Complete(std::function<void()> on_stored);

 private:
  Dispatcher* dispatcher_;
  std::shared_ptr<PendingAttempt> pending_;
  PendingAttempt::Started started_;
  const Attempt* attempt_;
  // For a resumed attempt, which the executor does not count. It keeps that from terminating.
  Reservation reservation_;
};

}  // namespace threadmill::service
