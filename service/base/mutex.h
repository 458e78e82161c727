// Locks, annotated for -Wthread-safety. ThreadSanitizer cannot see into `absl::Mutex` unless
// abseil is built with it.
#pragma once

#include <pthread.h>

#include <memory>

#include "absl/base/thread_annotations.h"

namespace threadmill::service {

class ABSL_LOCKABLE Mutex {
 public:
  Mutex() = default;
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;
  ~Mutex() { pthread_mutex_destroy(&mutex_); }

  // Named so that `std::condition_variable_any` can wait on it.
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { pthread_mutex_lock(&mutex_); }
  void unlock() ABSL_UNLOCK_FUNCTION() { pthread_mutex_unlock(&mutex_); }

 private:
  // It spins briefly before it sleeps, since most holders are done sooner than a sleep would be.
  pthread_mutex_t mutex_ = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
};

class ABSL_SCOPED_LOCKABLE Lock {
 public:
  explicit Lock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : mutex_(mutex) { mutex_.lock(); }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }

 private:
  Mutex& mutex_;
};

// An immutable value that is replaced whole. A reader keeps what it got for as long as it likes.
template <typename T>
class AtomicSnapshot {
 public:
  std::shared_ptr<const T> Get() const {
    const Lock lock(mutex_);
    return value_;
  }
  void Set(T value) {
    auto other = std::make_shared<const T>(std::move(value));  // Destroyed after the unlock.
    const Lock lock(mutex_);
    value_.swap(other);
  }

 private:
  mutable Mutex mutex_;
  std::shared_ptr<const T> value_ ABSL_GUARDED_BY(mutex_) = std::make_shared<const T>();
};

}  // namespace threadmill::service
