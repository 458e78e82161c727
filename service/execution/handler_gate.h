// Whether a handler's attempts may start, as far as its backend is concerned.
#pragma once

#include <algorithm>
#include <atomic>

#include "service/base/mutex.h"
#include "service/config/config.h"
#include "threadmill/duration.h"

namespace threadmill::service {

// Attempts are held for a pause that the backend has asked for, and by a circuit breaker. An *open*
// breaker lets through one attempt at a time, a *probe*.
//
// It outlasts a reload that leaves the handler in its pool. A method that returns a bool says
// whether the pool must look at the gate again. Thread-safe.
class HandlerGate {
 public:
  // No attempt starts before this.
  Deadline held_until() const { return std::max(paused_until(), next_probe_.load()); }
  Deadline paused_until() const { return paused_until_; }
  bool is_breaker_open() const { return next_probe_.load() != Deadline::min(); }

  // When attempts were last held, if they are not now.
  Deadline released_at() const { return std::max(paused_until(), closed_at_.load()); }

  // Whether any attempt may have to wait.
  bool is_limiting(Deadline now) const { return is_breaker_open() || paused_until() > now; }

  // It never shortens a pause.
  void PauseUntil(Deadline end) ABSL_LOCKS_EXCLUDED(mutex_) {
    const Lock lock(mutex_);
    paused_until_ = std::max(paused_until(), end);
  }

  bool Configure(const BreakerConfig& breaker, Deadline now) ABSL_LOCKS_EXCLUDED(mutex_) {
    const Lock lock(mutex_);
    breaker_ = breaker;
    return breaker.failures == 0 && Close(now);
  }

  // For each attempt that a queue lets start.
  bool OnStart(Deadline now) ABSL_LOCKS_EXCLUDED(mutex_) {
    if (!is_breaker_open()) return false;
    const Lock lock(mutex_);
    return MoveProbe(After(breaker_.probe_every, now));
  }
  bool ProbeNow(Deadline now) ABSL_LOCKS_EXCLUDED(mutex_) {
    const Lock lock(mutex_);
    return MoveProbe(now);
  }

  // For each attempt that succeeds, or fails in a way that no retry would mend.
  bool OnAnswer(Deadline now) ABSL_LOCKS_EXCLUDED(mutex_) {
    if (failures_ == 0) return false;
    const Lock lock(mutex_);
    return Close(now);
  }
  // For each that fails in any other way.
  bool OnFailure(Deadline now) ABSL_LOCKS_EXCLUDED(mutex_) {
    const Lock lock(mutex_);
    if (breaker_.failures == 0 || is_breaker_open() || ++failures_ < breaker_.failures)
      return false;
    next_probe_ = After(breaker_.probe_every, now);
    return true;
  }

  // A probe that failed waits past the next, so that another task makes that one.
  Duration ProbeRetryDelay() const ABSL_LOCKS_EXCLUDED(mutex_) {
    const Lock lock(mutex_);
    return breaker_.probe_every + breaker_.probe_every / 2;
  }

 private:
  bool Close(Deadline now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (is_breaker_open()) closed_at_ = now;
    failures_ = 0;
    return MoveProbe(Deadline::min());
  }
  bool MoveProbe(Deadline time) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!is_breaker_open()) return false;
    next_probe_ = time;
    return true;
  }

  mutable Mutex mutex_;
  BreakerConfig breaker_ ABSL_GUARDED_BY(mutex_);
  // Written under `mutex_`.
  std::atomic<Deadline> paused_until_ = Deadline::min();
  std::atomic<Deadline> next_probe_ = Deadline::min();
  std::atomic<Deadline> closed_at_ = Deadline::min();
  std::atomic<int> failures_ = 0;  // In a row.
};

}  // namespace threadmill::service
