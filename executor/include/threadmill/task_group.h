// Tasks that cannot outlive the scope that starts them.
#pragma once

#include <limits>
#include <memory>
#include <stop_token>
#include <type_traits>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "threadmill/executor.h"
#include "threadmill/future.h"
#include "threadmill/internal/await_guard.h"

namespace threadmill {

// Owns the tasks that it starts. The first failure cancels the others, and a join ends only when
// every task has *stopped*: it has returned or will never start, and its captures are destroyed. So
// the tasks may refer to any variable that is declared before the group.
//
//   std::vector<Page> pages(urls.size());
//   TaskGroup group(pool, /*limit=*/8);
//   for (size_t i = 0; i < urls.size(); ++i) group.Spawn([&, i] { pages[i] = Fetch(urls[i]); });
//   absl::Status status = group.Wait();
//
// A group that has failed or been cancelled stays so, and destroys later tasks without running
// them. Every method may be called from any thread, and from the group's tasks, but a task would
// join its own group in vain.
class TaskGroup {
 public:
  // At most `limit` tasks have started and not stopped; the rest start in order as those stop. With
  // a limit below 1, the group fails as INVALID_ARGUMENT.
  explicit TaskGroup(Executor& executor, int limit = std::numeric_limits<int>::max());
  TaskGroup(const TaskGroup&) = delete;
  TaskGroup& operator=(const TaskGroup&) = delete;
  // Blocks until every task has stopped. If an exception is leaving the scope, or the coroutine
  // that owns the group is ended early, it first cancels them. An exception from a task that no
  // join has given to its caller goes to `on_uncaught_exception`.
  ~TaskGroup();

  // Runs `callable` as a task of the executor. It may take a `std::stop_token`, and returns
  // nothing, a `Status` or a `Future<void>`; a coroutine counts as running until it ends. `Spawn`
  // never blocks: a task that meets a full pool waits for room, whatever the policy. A task that
  // the executor refuses or drops fails the group with the reason.
  template <typename F>
  void Spawn(F&& callable, internal::AwaitGuard<F> = {}) {
    if constexpr (!internal::kIsTask<F>) {
      internal::ExplainTask<F>();
    } else if constexpr (!std::is_void_v<internal::ValueOf<std::decay_t<F>>>) {
      static_assert(internal::kAlwaysFalse<F>,
                    "Spawn expects a callable that returns nothing, a Status or a Future<void>. To "
                    "keep a value, assign it to a variable that the callable captures.");
    } else {
      Add([kept = std::forward<F>(callable)](const Sink& executor, Slot slot) mutable {
        return internal::SubmitTo(executor,
                                  Member<std::decay_t<F>>{std::move(slot), std::move(kept)},
                                  internal::WhenFull::kWait);
      });
    }
  }

  // Fails the group as CANCELLED, unless it has failed already. Tasks that have not started never
  // will, running ones are asked to stop, and coroutines end where they suspend. It does not wait.
  void Cancel();

  // Completes when every task has stopped, with the group's first failure if there was one. A
  // coroutine should `co_await group.Join()`, and not leave the wait to the destructor.
  //
  // Cancelling the future cancels the group. The future then completes at once, as any does, but a
  // coroutine that awaits it is neither resumed nor destroyed until the tasks have stopped.
  Future<void> Join();

  // Blocks as `Join().Get()` does, and so rethrows a task's exception.
  absl::Status Wait() { return Join().Get(); }

 private:
  class Core;
  using Sink = std::shared_ptr<internal::TaskSink>;
  // The group counts a task as running for as long as a copy of its slot exists.
  using Slot = std::shared_ptr<void>;
  using Starter = absl::AnyInvocable<Future<void>(const Sink&, Slot)>;

  template <typename F>
  struct Member {
    auto operator()(const auto&... stop)
      requires(sizeof...(stop) == (internal::TakesStopToken<F> ? 1 : 0))
    {
      return callable(stop...);
    }
    bool operator==(std::nullptr_t) const { return internal::IsNull(callable); }

    Slot slot;  // First, so that it outlives the callable.
    F callable;
  };

  void Add(Starter starter);

  const std::shared_ptr<Core> core_;
  const int unwinding_at_start_;
};

}  // namespace threadmill
