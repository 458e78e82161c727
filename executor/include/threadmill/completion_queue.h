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

  // The earliest completed future not yet taken, or nothing if `deadline` comes or `stop` is
  // requested first. It compares equal to the future that was added.
  std::optional<Future<T>> Next(Deadline deadline = kNever, const std::stop_token& stop = {}) {
    std::unique_lock lock(shared_->mutex);
    if (!shared_->changed.wait_until(lock, stop, deadline,
                                     [this] { return !shared_->done.empty(); })) {
      return std::nullopt;
    }
    Future<T> next = std::move(shared_->done.front());
    shared_->done.pop_front();
    return next;
  }
  std::optional<Future<T>> Next(Duration timeout, const std::stop_token& stop = {}) {
    return Next(After(timeout), stop);
  }
  std::optional<Future<T>> Next(const std::stop_token& stop) { return Next(kNever, stop); }

 private:
  struct Shared {
    std::mutex mutex;
    std::condition_variable_any changed;
    std::deque<Future<T>> done;  // Guarded by `mutex`.
  };

  const std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

}  // namespace threadmill
