// What a Future shares with whatever will complete it.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "threadmill/duration.h"
#include "threadmill/internal/backoff_lock.h"
#include "threadmill/internal/block_cache.h"
#include "threadmill/internal/failure.h"
#include "threadmill/internal/listener.h"
#include "threadmill/internal/ref.h"
#include "threadmill/internal/task_sink.h"
#include "threadmill/task.h"

namespace threadmill::internal {

// See `CoroutineRamp`.
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 15
inline constexpr bool kRampOutlivesFrame = true;
#else
inline constexpr bool kRampOutlivesFrame = false;
#endif

class FutureState;
using StateList = std::vector<Ref<FutureState>>;

// The part that does not depend on the value's type. Its *producer* is whatever will complete it: a
// task, a promise, a stage or a coroutine. Of the producer and `Cancel`, the first wins.
//
// Most states begin with two references: one for the producer, and one for the first `Future`.
// A lock may be taken while that of a state further downstream is held, never the reverse.
class FutureState : public CachedBlock {
 public:
  explicit FutureState(std::int32_t references = 2) : references_(references) {}
  FutureState(const FutureState&) = delete;
  FutureState& operator=(const FutureState&) = delete;
  // Whoever sees the state done may destroy it while its producer has yet to unlock.
  virtual ~FutureState() { lock_.AwaitUnlocked(); }

  void AddRef() { references_.fetch_add(1, std::memory_order_relaxed); }
  void Release() {
    if (has_one_reference() || references_.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      delete this;
    }
  }
  bool has_one_reference() const { return references_.load(std::memory_order_acquire) == 1; }

  // Unless the outcome is already decided: calls `store` under the lock, makes the state done,
  // wakes the threads that wait, appends the listeners to `ready` and returns true.
  template <typename F>
  bool Publish(FailurePtr&& failure, ListenerList& ready, F store) ABSL_LOCKS_EXCLUDED(lock_) {
    Announcement announcement(ready);
    const Locked lock(lock_);
    if (decided()) return false;
    store();
    MarkDone(std::move(failure), announcement);
    return true;
  }
  bool Publish(FailurePtr&& failure, ListenerList& ready) {
    return Publish(std::move(failure), ready, [] {});
  }
  // `Publish`. If it returns true, it has also given up the producer's reference.
  template <typename F>
  bool PublishAndRelease(FailurePtr&& failure, ListenerList& ready, F store) {
    bool is_released = false;
    const bool published = Publish(std::move(failure), ready, [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS {
      store();
      // If the only other reference is a dependent's, the count cannot change until the state is
      // done, so a plain store saves an atomic operation.
      is_released = dependents_ == 1 && references_.load(std::memory_order_acquire) == 2;
      if (is_released) references_.store(1, std::memory_order_relaxed);
    });
    if (published && !is_released) Release();
    return published;
  }
  // `Publish`, and notifies the listeners.
  void Complete(FailurePtr failure);

  // Also cancels, in a loop, all that only this state depended on.
  bool Cancel();
  // `Cancel` requests stop on it.
  std::stop_source stop_source() ABSL_LOCKS_EXCLUDED(lock_);

  // For a future that depends on this one. Returns false, having done nothing, if this one is done.
  bool AddDependent(Listener& listener) ABSL_LOCKS_EXCLUDED(lock_) {
    if (done()) return false;
    const Locked lock(lock_);
    if (done()) return false;
    listeners_.PushBack(listener);
    ++dependents_;
    return true;
  }
  // Returns false if it is too late, and `listener` is notified. If no dependent is left, appends
  // this state to `unwanted`, unless that is null.
  bool RemoveDependent(Listener& listener, StateList* unwanted) ABSL_LOCKS_EXCLUDED(lock_);
  // Appends this state unless it is done. While it is pending, a dependent adds references only
  // here.
  void ListIfPending(StateList& list) ABSL_LOCKS_EXCLUDED(lock_);
  void CancelUnlessDependedOn() ABSL_LOCKS_EXCLUDED(lock_);

  void AddCallback(Task callback) ABSL_LOCKS_EXCLUDED(lock_);
  // Returns `done`. With no deadline, a pool's thread runs the queued tasks that this state needs.
  bool WaitUntil(Deadline deadline, const std::stop_token& stop) {
    return done() || Block(deadline, stop);
  }

  bool decided() const { return phase_.load(std::memory_order_relaxed) != Phase::kPending; }
  bool done() const { return phase_.load(std::memory_order_acquire) == Phase::kDone; }

  // These three need a state that is done.
  bool cancelled() const;
  // FAILED_PRECONDITION once the result has been taken.
  const FailurePtr& failure() const {
    return taken_.load(std::memory_order_relaxed) ? AlreadyTaken() : failure_;
  }
  // Returns `failure` as it was. Only one caller ever gets a value, or a status that was returned.
  const FailurePtr& MarkTaken();

  // Where the producer waits, if it is a task.
  virtual TaskLocation location() const { return {}; }
  // If the producer is a coroutine, keeps `closure` until its frame is gone.
  virtual void KeepClosure(const std::shared_ptr<void>& /*closure*/) {}
  // Appends the states that the producer waits for now, if it waits for all of them.
  virtual void ListNeeded(StateList& /*needed*/) {}
  // For a cancelled state. If the producer is a coroutine or a task group that has yet to stop,
  // returns true, and notifies `listener` when it has stopped.
  virtual bool AddStopListener(Listener& /*listener*/) { return false; }

  // For a `Future` of this state, each time that it is used.
  void NoteUse() {
    if (kRampOutlivesFrame && awaits_first_use_.load(std::memory_order_relaxed)) [[unlikely]] {
      OnFirstUse();
      awaits_first_use_.store(false, std::memory_order_relaxed);
    }
  }

 protected:
  // Asks for `OnFirstUse`. Threads that race may each call that.
  void AwaitFirstUse() { awaits_first_use_.store(true, std::memory_order_relaxed); }
  virtual void OnFirstUse() {}

  // Stops the producer, after `Cancel` has won and before anyone sees the outcome. A listener that
  // it returns is notified once all that is upstream has been cancelled.
  virtual Listener* OnCancel(StateList& /*unwanted*/) { return nullptr; }

  // Replaces the outcome of a state that is done, but that nobody has seen yet.
  void Overrule(FailurePtr failure) { failure_ = std::move(failure); }

 private:
  friend class Dependency;
  friend class TaskProducer;
  class Waiter;
  enum class Phase : std::uint8_t { kPending, kCancelling, kDone };

  // The listeners of a state that has just become done. Its destructor runs after the unlock.
  struct Announcement {
    explicit Announcement(ListenerList& destination) : ready(destination) {}
    ~Announcement() {
      for (; waiters > 0; --waiters) listeners.PopFront().Notify(ready);
      ready.Append(listeners);
    }

    ListenerList& ready;
    ListenerList listeners;
    int waiters = 0;
  };

  static const FailurePtr& AlreadyTaken();

  void MarkDone(FailurePtr&& failure, Announcement& announcement)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) {
    if (failure) failure_ = std::move(failure);
    announcement.listeners.Append(listeners_);
    announcement.waiters = waiters_;
    phase_.store(Phase::kDone, std::memory_order_release);
  }

  bool BeginCancel(StateList& unwanted, Listener*& abandoned) ABSL_LOCKS_EXCLUDED(lock_);
  void EndCancel(ListenerList& ready) ABSL_LOCKS_EXCLUDED(lock_);
  bool Block(Deadline deadline, const std::stop_token& stop) ABSL_LOCKS_EXCLUDED(lock_);

  std::atomic<std::int32_t> references_;
  BackoffLock lock_;
  std::atomic<Phase> phase_ = Phase::kPending;  // Written under `lock_`.
  std::atomic<bool> taken_ = false;
  std::atomic<bool> awaits_first_use_ = false;
  // Blocked threads come first, so that no callback delays them.
  ListenerList listeners_ ABSL_GUARDED_BY(lock_);
  int waiters_ ABSL_GUARDED_BY(lock_) = 0;
  int dependents_ ABSL_GUARDED_BY(lock_) = 0;
  FailurePtr failure_;
  // It costs an allocation, so it is made when a token is first wanted.
  std::stop_source stop_ ABSL_GUARDED_BY(lock_) = std::stop_source(std::nostopstate);
};

}  // namespace threadmill::internal
