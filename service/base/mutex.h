// `std::mutex`, annotated for -Wthread-safety. ThreadSanitizer cannot see into `absl::Mutex` unless
// abseil is built with it.
#pragma once

#include <mutex>

#include "absl/base/thread_annotations.h"

namespace threadmill::service {

class ABSL_LOCKABLE Mutex {
 public:
  // Named so that `std::condition_variable_any` can wait on it.
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { mutex_.lock(); }
  void unlock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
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

}  // namespace threadmill::service
