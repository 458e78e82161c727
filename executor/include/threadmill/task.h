// The unit of work that executors accept.
#pragma once

#include <array>
#include <cstddef>
#include <stop_token>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "threadmill/internal/await_guard.h"
#include "threadmill/internal/task_ops.h"

namespace threadmill {
namespace internal {
class Record;
}

// A move-only callable that takes nothing or a `std::stop_token`. Its result is ignored. If it is a
// coroutine that returns a `Future`, its captures last until the coroutine ends.
// Up to 48 bytes are held inline, provided that moving them cannot throw. A pool moves them under
// its lock, so neither the move nor the destructor of what was moved from may call into the pool.
//
// A task ends exactly once, and the callable can learn how through two optional members:
//
//   struct Upload {
//     void operator()(std::stop_token stop);
//     void OnDone();                               // it ran, even if it threw
//     void OnDropped(const absl::Status& reason);  // it will never run
//   };
//
// A pool calls them outside its locks, and calls `OnDone` once the task is counted and its
// thread is idle. That thread may be the next to get work, so neither `OnDone` nor the destructor
// that follows it may block. Neither member may throw. Destroying a task that has not ended drops
// it as CANCELLED.
class Task {
 public:
  Task() noexcept {}  // NOLINT(*-equals-default): `Task()` would then zero the storage.

  template <typename F, typename Callable = std::decay_t<F>>
    requires(!std::is_same_v<Callable, Task> && internal::Runnable<Callable>)
  // NOLINTNEXTLINE(*-explicit-*, *-forwarding-reference-overload)
  Task(F&& callable, internal::AwaitGuard<F> = {}) {
    if (internal::IsNull(callable)) return;
    internal::TaskModel<Callable>::Construct(storage_.data(), std::forward<F>(callable));
    ops_ = &internal::TaskModel<Callable>::kOps;
  }

  Task(Task&& other) noexcept { TakeFrom(other); }

  Task& operator=(Task&& other) noexcept {
    if (this == &other) return *this;
    if (ops_ != nullptr) Abandon();
    TakeFrom(other);
    return *this;
  }

  ~Task() {
    if (ops_ != nullptr) Abandon();
  }

  // False once the task has ended or been moved from, or if it was made from a null callable.
  explicit operator bool() const { return ops_ != nullptr; }
  bool operator==(std::nullptr_t) const { return ops_ == nullptr; }

  // The callable, if its type is `F`; otherwise null.
  template <typename F>
  F* target() {
    using Model = internal::TaskModel<F>;
    return ops_ == &Model::kOps ? &Model::Get(storage_.data()) : nullptr;
  }

  // Everything below needs a task that is not empty.

  // Runs the task on this thread and ends it. Its exception, if any, propagates.
  void operator()(const std::stop_token& stop = {});

  // Ends the task without running it.
  void Drop(const absl::Status& reason) noexcept {
    std::exchange(ops_, nullptr)->drop(storage_.data(), reason);
  }

  // The two halves of `operator()`, for executors, which do their accounting in between.
  void Run(const std::stop_token& stop) { ops_->run(storage_.data(), stop); }
  void Finish() noexcept {
    const internal::TaskOps* ops = std::exchange(ops_, nullptr);
    if (!ops->is_plain) ops->finish(storage_.data());
  }
  bool has_on_done() const { return ops_->has_on_done; }

 private:
  friend class internal::Record;  // Packs the callable without the unused storage.

  void TakeFrom(Task& other) noexcept {
    ops_ = std::exchange(other.ops_, nullptr);
    if (ops_ != nullptr) ops_->relocate(other.storage_.data(), storage_.data());
  }

  void Abandon() noexcept;

  alignas(internal::kInlineAlignment) std::array<std::byte, internal::kInlineSize> storage_;
  const internal::TaskOps* ops_ = nullptr;
};

}  // namespace threadmill
