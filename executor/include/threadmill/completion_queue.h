// Futures in the order in which they complete.
#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <utility>

#include "threadmill/duration.h"
#include "threadmill/future.h"

namespace threadmill {

// Holds each added future from when it completes until it is taken. Any thread may use it, and it
// may be destroyed while futures are pending.
//
//   CompletionQueue<Page> pages;
//   for (const Url& url : urls) pages.Add(pool.Submit([url] { return Fetch(url); }));
//   for (size_t i = 0; i < urls.size(); ++i) Show(pages.Next()->Get());
template <typename T>
class CompletionQueue {
 public:
  void Add(const Future<T>& future) {
    future.OnComplete([shared = shared_](const Future<T>& done) {
      const std::lock_guard lock(shared->mutex);
      shared->done.push_back(done);
      shared->changed.notify_all();
    });
  }

  // The earliest completed future not yet taken, or nothing if the time runs out first. It compares
  // equal to the future that was added.
  std::optional<Future<T>> Next(Deadline deadline = kNever) { return Await(deadline, {}); }
  std::optional<Future<T>> Next(Duration timeout) { return Next(After(timeout)); }
  // The same, but also nothing if `stop` is requested first.
  std::optional<Future<T>> NextOrStop(const std::stop_token& stop, Duration timeout = kForever) {
    return Await(After(timeout), stop);
  }

 private:
  std::optional<Future<T>> Await(Deadline deadline, const std::stop_token& stop) {
    internal::NotifyDeferred();
    std::unique_lock lock(shared_->mutex);
    if (!shared_->changed.wait_until(lock, stop, deadline,
                                     [this] { return !shared_->done.empty(); })) {
      return std::nullopt;
    }
    Future<T> next = std::move(shared_->done.front());
    shared_->done.pop_front();
    return next;
  }

  struct Shared {
    std::mutex mutex;
    std::condition_variable_any changed;
    std::deque<Future<T>> done;  // Guarded by `mutex`.
  };

  const std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

}  // namespace threadmill
