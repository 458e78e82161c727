// When a coroutine's frame may be destroyed, with a compiler that still uses it for a while.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "threadmill/internal/backoff_lock.h"
#include "threadmill/internal/listener.h"

namespace threadmill::internal {

// The *ramp* is the function that the compiler writes to allocate a frame, start the body and
// return the future. From GCC 15 on, the ramp's last instructions update a plain counter in the
// frame. Destroying the frame before then, on any thread, is a use after free or a data race.
//
// No library code runs between those instructions and the ramp's return. The ramp has certainly
// returned once its future is used, or once its own thread is seen outside it. A future that is not
// used gives no such proof, so a frame waits for it only for a tenth of a second.
class CoroutineRamp {
 public:
  // The ramp's thread calls these around the body's first run. Without them, no frame waits.
  void Enter() ABSL_LOCKS_EXCLUDED(lock_);
  void Leave() ABSL_LOCKS_EXCLUDED(lock_);
  // Whether the caller is between the two.
  bool IsOnThisStack() ABSL_LOCKS_EXCLUDED(lock_);

  void NoteReturned() ABSL_LOCKS_EXCLUDED(lock_);

  // Returns false if the ramp has returned. Otherwise `listener` is notified when it has.
  bool AddListener(Listener& listener) ABSL_LOCKS_EXCLUDED(lock_);

 private:
  enum class Phase : std::uint8_t { kInBody, kLeaving, kReturned };
  // The future's first use and the timer race to empty it.
  using Slot = std::shared_ptr<std::atomic<Listener*>>;

  static void NotifyOnce(const Slot& slot);
  static void NotifyAfterGracePeriod(const Slot& slot);

  BackoffLock lock_;
  Phase phase_ ABSL_GUARDED_BY(lock_) = Phase::kReturned;
  std::thread::id thread_ ABSL_GUARDED_BY(lock_);
  Slot waiting_ ABSL_GUARDED_BY(lock_);
};

}  // namespace threadmill::internal
