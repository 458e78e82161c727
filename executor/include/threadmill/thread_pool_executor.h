// A bounded, elastic, observable thread pool.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "threadmill/adaptive_limit.h"
#include "threadmill/admission.h"
#include "threadmill/duration.h"
#include "threadmill/executor.h"
#include "threadmill/future.h"
#include "threadmill/internal/submit.h"
#include "threadmill/pool_options.h"
#include "threadmill/pool_stats.h"
#include "threadmill/task.h"

namespace threadmill {

// A task is admitted by the first of these rules that applies:
//
//   1. A pool that is not RUNNING refuses it, with UNAVAILABLE.
//   2. Below `core_size`, or with no thread at all, a new thread starts with it.
//   3. If a thread is idle or the queue has room, it is queued.
//   4. Below `max_size`, a new thread starts with it, ahead of the queued ones.
//   5. The rejection policy decides.
//
// `Growth::kThreadsFirst` tries 4 before 3 when no thread is idle. In a pool with `Slots`, a free
// slot comes before 2. A task that races with shutdown is run, returned or refused, never stranded.
//
//   auto pool = ThreadPoolExecutor::Create({.core_size = 5, .max_size = 10, .queue_capacity = 5});
//   absl::Status admitted = (*pool)->Execute([] { /* ... */ });
//
// Every method may be called from any thread, the pool's own included.
class ThreadPoolExecutor final : public Executor {
 public:
  // Fails if the options are invalid, or if `prestart` cannot start the threads.
  static absl::StatusOr<std::unique_ptr<ThreadPoolExecutor>> Create(PoolOptions options = {});

  // Calls `Shutdown` and joins the threads. On one of those threads it does not wait, and the pool
  // drains in the background.
  ~ThreadPoolExecutor() override;

  // Admits `task`, or carries out the rejection policy. An exception that escapes the task goes to
  // the hooks, and its thread is replaced; under `kCallerRuns` it propagates to the caller.
  absl::Status Execute(Task task) override;
  absl::Status Execute(Task task, const TaskOptions& options);
  using Executor::Execute;

  // `Executor::Submit`, with options.
  template <typename F>
  auto Submit(F&& callable, const TaskOptions& options = {}, internal::AwaitGuard<F> = {}) {
    if constexpr (internal::kIsTask<F>) {
      return internal::PlaceWithFuture(std::forward<F>(callable),
                                       [&](Task& task) { return Place(task, options); });
    } else {
      internal::ExplainTask<F>();
      return Future<void>();
    }
  }

  // Admits `task` if it can, under `kDiscardOldest` by dropping another. It never waits for room or
  // runs anything: a task that is not taken stays in `task`, and the result says what the policy
  // is.
  [[nodiscard]] Admission Offer(Task& task, const TaskOptions& options = {});

  // Says what `Offer` would do now, by the same rule. It changes nothing, and `task` stays as it
  // is.
  Forecast Predict(Task& task) const;

  // `Offer` for each item in order, waking threads once for each run of queued tasks.
  void OfferBatch(std::span<Offering> batch);

  // Admits `task` as soon as there is room, after those already waiting, whatever the policy.
  // It does not block, and the caller is responsible for how many tasks it leaves waiting.
  // The ticket is good until `on_admitted` gives the next. Shutdown drops a waiting task as
  // UNAVAILABLE, unless it came with a reservation.
  Ticket ExecuteWhenRoom(Task task, const TaskOptions& options = {},
                         AdmissionCallback on_admitted = {});

  // Takes back a task that has not started. The result is empty if it is too late.
  // Constant time, or logarithmic in a LIFO or priority queue.
  Task Remove(Ticket ticket);

  // The tickets of the queued tasks, in the order in which they would start. `wanted`, if it is
  // set, picks among them; it runs under the pool's lock, and must only look. The pool stands still
  // meanwhile, for a time linear in the queue's length.
  absl::StatusOr<std::vector<Ticket>> QueueSnapshot(
      const std::function<bool(Task&)>& wanted = {}) const;

  // For a running task that can take on others, as in a batch. Takes back the task that would start
  // next, if `wanted` accepts it and a thread could start it: the pool is not paused or above
  // `max_size`. `wanted` runs under the pool's lock, and must only look.
  Task TakeNextIf(const std::function<bool(Task&)>& wanted);

  // Calls `update` under the pool's lock, where it may use `PoolOptions::queue` and `slots`, and
  // then starts what that lets start.
  void UpdateQueue(const std::function<void()>& update);

  // For a running task that keeps work ready for a process of its own. Takes up to `most` of the
  // tasks that would start next, for as long as `wanted` accepts them, and counts them as in slots.
  // It takes no more than one thread's share of the queue, and none while the pool is paused or has
  // limits. `wanted` runs under the pool's lock, and must only look.
  std::vector<Task> TakeIntoSlots(std::int64_t most, const std::function<bool(Task&)>& wanted);
  // Queues a task again that was in a slot, whatever the capacity. After `ShutdownNow` the task
  // stays in `task`.
  Ticket ReturnFromSlot(Task& task);
  // Counts the end of one task that is in a slot.
  void FinishInSlot();
  // The token that `ShutdownNow` stops, for tasks in slots. Threads pass it to their own tasks.
  const std::stop_token& stop_token() const;

  // Tells an adaptive pool how the task on this thread went; elsewhere it does nothing. A task that
  // does not call it counts as a success, unless an exception escapes it; one that does several
  // pieces of work may call it for each. `backlog` says that work is waiting outside the pool.
  void ReportOutcome(TaskOutcome outcome, bool backlog = false);

  // Fails unless the pool is RUNNING.
  absl::StatusOr<Reservation> Reserve();

  // Applies all of `update` or, if the result would be invalid, none of it. Raising `core_size`
  // starts threads for queued tasks, lowering `max_size` retires threads as they finish, and
  // lowering the capacity drops nothing.
  absl::Status Reconfigure(const PoolUpdate& update);

  // A paused pool queues what fits and starts nothing. Shutdown resumes it for good.
  void Pause() { Reconfigure({.paused = true}).IgnoreError(); }
  void Resume() { Reconfigure({.paused = false}).IgnoreError(); }

  // Start idle threads while the pool is below `core_size`, and say whether or how many.
  absl::StatusOr<bool> PrestartCoreThread();
  absl::StatusOr<int> PrestartAllCoreThreads();

  // Refuses new tasks and finishes the accepted ones. It does not wait.
  void Shutdown();

  // Refuses new tasks, requests stop on the running ones, and returns the rest in the order in
  // which they would have started. Run them or let them go: either completes their futures.
  std::vector<Task> ShutdownNow();

  // Returns whether the pool reached TERMINATED in time. Its own tasks would wait in vain.
  bool AwaitTermination(Duration timeout = kForever) { return AwaitTerminationOrStop({}, timeout); }
  // The same, but also false if `stop` is requested first.
  bool AwaitTerminationOrStop(const std::stop_token& stop, Duration timeout = kForever);

  bool IsShutdown() const { return Stats().run_state != RunState::kRunning; }
  bool IsTerminated() const { return Stats().run_state == RunState::kTerminated; }
  // Whether the calling thread is one of this pool's.
  bool OwnsCurrentThread() const;

  PoolStats Stats() const;
  const std::string& name() const;

 private:
  ThreadPoolExecutor(PoolOptions options, const PoolSettings& settings);

  absl::StatusOr<internal::TaskLocation> Place(Task& task, const TaskOptions& options);
  std::shared_ptr<internal::TaskSink> GetTaskSink() override;

  // The threads share it, so that one of them may destroy this object.
  const std::shared_ptr<internal::PoolCore> core_;
};

}  // namespace threadmill
