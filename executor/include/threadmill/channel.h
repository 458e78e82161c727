// A bounded queue between tasks or coroutines, whose waits are futures.
#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "threadmill/future.h"
#include "threadmill/internal/await_guard.h"
#include "threadmill/internal/wait_queue.h"
#include "threadmill/promise.h"

namespace threadmill {

// Items are received in the order in which they were sent, each by one receiver. Senders that wait
// for room, and receivers that wait for an item, are served in order of arrival and hold no thread.
//
//   Future<void> Drain(Channel<Row>& rows) {
//     while (true) {
//       const absl::StatusOr<Row> row = co_await rows.Receive();
//       if (!row.ok()) co_return;
//       Write(*row);
//     }
//   }
//
// A `Send` whose future is cancelled has sent nothing, and a `Receive` whose future is cancelled
// has taken nothing. So `WithTimeout` on either loses no item.
//
// Every method may be called from any thread. Items are moved under a lock, so moving one must not
// throw or use the channel.
template <typename T>
class Channel {
 public:
  // With a `capacity` of 0, each `Send` waits for a `Receive`.
  explicit Channel(std::size_t capacity) : shared_(std::make_shared<Shared>(capacity)) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  // Closes the channel, and destroys the items that nobody received.
  ~Channel() {
    Close();
    std::deque<T> unreceived;
    const internal::Locked lock(shared_->lock);
    unreceived.swap(shared_->items);
  }

  // Completes when the item is in the channel or with a receiver. FAILED_PRECONDITION if the
  // channel is closed first.
  Future<void> Send(const T& item) { return Send(T(item)); }
  Future<void> Send(
      T&& item,
      internal::AwaitGuard<T, std::is_aggregate_v<T> || !std::is_move_assignable_v<T>> = {}) {
    const std::shared_ptr<Shared> shared = shared_;  // A receiver may destroy the channel.
    internal::ListenerList ready;
    std::optional<Future<void>> waiting;
    {
      const internal::Locked lock(shared->lock);
      if (shared->is_closed) return MakeFailedFuture<void>(ClosedToSenders());
      if (!shared->receivers.ServeFirst(ready, [&](auto&) { return std::move(item); })) {
        if (shared->items.size() == shared->capacity) {
          waiting = shared->senders.Add(shared, std::move(item));
        } else {
          shared->items.push_back(std::move(item));
        }
      }
    }
    NotifyAll(ready);  // Even if no receiver was served, it may hold cancelled ones.
    return waiting ? *std::move(waiting) : MakeReadyFuture();
  }

  // Completes with the next item. OUT_OF_RANGE once the channel is closed and empty.
  Future<T> Receive() {
    const std::shared_ptr<Shared> shared = shared_;  // A sender may destroy the channel.
    internal::ListenerList ready;
    Future<T> next;
    {
      const internal::Locked lock(shared->lock);
      shared->senders.ServeFirst(ready, [&](T& item) { shared->items.push_back(std::move(item)); });
      if (!shared->items.empty()) {
        next = MakeReadyFuture<T>(std::move(shared->items.front()));
        shared->items.pop_front();
      } else if (shared->is_closed) {
        next = MakeFailedFuture<T>(ClosedToReceivers());
      } else {
        next = shared->receivers.Add(shared);
      }
    }
    NotifyAll(ready);
    return next;
  }

  // Fails the senders that wait, and all later ones. The items in the channel can still be
  // received.
  void Close() {
    const std::shared_ptr<Shared> shared = shared_;
    internal::ListenerList ready;
    {
      const internal::Locked lock(shared->lock);
      if (std::exchange(shared->is_closed, true)) return;
      shared->senders.FailAll(internal::Dropped(ClosedToSenders()), ready);
      shared->receivers.FailAll(internal::Dropped(ClosedToReceivers()), ready);
    }
    NotifyAll(ready);
  }

  // The items in the channel, without those of senders that wait.
  std::size_t size() const {
    const internal::Locked lock(shared_->lock);
    return shared_->items.size();
  }

 private:
  struct Shared {
    explicit Shared(std::size_t most_items) : capacity(most_items) {}

    const std::size_t capacity;
    internal::BackoffLock lock;  // Guards all that follows.
    std::deque<T> items;
    internal::WaitQueue<void, T> senders{lock};  // Empty unless `items` is full.
    internal::WaitQueue<T> receivers{lock};      // Empty unless `items` is empty.
    bool is_closed = false;
  };

  static absl::Status ClosedToSenders() {
    return absl::FailedPreconditionError("the channel is closed");
  }
  static absl::Status ClosedToReceivers() {
    return absl::OutOfRangeError("the channel is closed and empty");
  }

  const std::shared_ptr<Shared> shared_;
};

}  // namespace threadmill
