// Futures that wait their turn, for a semaphore or a channel.
#pragma once

#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <variant>

#include "threadmill/future.h"
#include "threadmill/internal/backoff_lock.h"
#include "threadmill/internal/listener.h"

namespace threadmill::internal {

// First come, first served. A future that is cancelled leaves at once. Each may bring a `Cargo`.
//
// Every method needs the lock of the queue's owner. The caller passes `ready` to `NotifyAll` once
// it has unlocked, and only then does user code run.
template <typename T, typename Cargo = std::monostate>
class WaitQueue {
 public:
  explicit WaitQueue(BackoffLock& lock) : lock_(lock) {}

  // `owner` keeps this queue and its lock alive.
  Future<T> Add(const std::shared_ptr<void>& owner, Cargo cargo = {}) {
    Waiter& waiter = *new Waiter(std::shared_ptr<WaitQueue>(owner, this), std::move(cargo));
    waiters_.PushBack(waiter);
    return Future<T>(Ref<Waiter>::Adopt(waiter));
  }

  // Completes the first future that has not been cancelled with `serve(cargo)`, which is called
  // only if that future will get its result. Returns false if there is no such future.
  template <typename F>
  bool ServeFirst(ListenerList& ready, F serve) noexcept {
    while (!waiters_.empty()) {
      Waiter& first = TakeFirst(ready);
      const auto store = [&] { first.Store(CallForValue([&] { return serve(*first.cargo); })); };
      if (first.Publish(nullptr, ready, store)) return true;
    }
    return false;
  }

  void FailAll(const FailurePtr& failure, ListenerList& ready) {
    while (!waiters_.empty()) TakeFirst(ready).Publish(FailurePtr(failure), ready);
  }

 private:
  // It is notified once, after it has left the queue.
  struct Waiter final : ValueState<T>, Listener {
    Waiter(std::shared_ptr<WaitQueue> owner, Cargo brought)
        : queue(std::move(owner)), cargo(std::move(brought)) {}

    void Notify(ListenerList& /*ready*/) noexcept override {
      if (!std::is_trivially_destructible_v<Cargo>) NoteSlowCode();
      cargo.reset();
      this->Release();
    }

    Listener* OnCancel(StateList& /*unwanted*/) override {
      const Locked lock(queue->lock_);
      if (!is_queued) return nullptr;
      queue->waiters_.Erase(*this);
      return this;
    }

    const std::shared_ptr<WaitQueue> queue;
    std::optional<Cargo> cargo;
    bool is_queued = true;  // Guarded by the owner's lock.
  };

  Waiter& TakeFirst(ListenerList& ready) {
    auto& first = static_cast<Waiter&>(waiters_.PopFront());
    first.is_queued = false;
    ready.PushBack(first);
    return first;
  }

  BackoffLock& lock_;
  ListenerList waiters_;
};

}  // namespace threadmill::internal
