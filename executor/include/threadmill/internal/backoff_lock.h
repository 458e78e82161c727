// The library's one kind of lock.
#pragma once

#include <atomic>

#include "absl/base/thread_annotations.h"

namespace threadmill::internal {

// For short critical sections. Locking is one atomic exchange and unlocking a plain store,
// half the cost of a futex mutex. The price is that nobody wakes a waiter: it tries again after
// naps of growing length, so it burns no CPU behind a holder that has been preempted.
class ABSL_LOCKABLE BackoffLock {
 public:
  void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() {
    if (held_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
      Contend();
    }
  }

  void Unlock() ABSL_UNLOCK_FUNCTION() { held_.store(false, std::memory_order_release); }

  // Returns once whoever holds the lock now has let it go.
  void AwaitUnlocked() {
    if (!held_.load(std::memory_order_acquire)) return;
    Lock();
    Unlock();
  }

 private:
  void Contend();

  std::atomic<bool> held_ = false;
};

class ABSL_SCOPED_LOCKABLE Locked {
 public:
  explicit Locked(BackoffLock& lock) ABSL_EXCLUSIVE_LOCK_FUNCTION(lock) : lock_(lock) {
    lock_.Lock();
  }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() ABSL_UNLOCK_FUNCTION() { lock_.Unlock(); }

 private:
  BackoffLock& lock_;
};

}  // namespace threadmill::internal
