// A pool thread's life: it starts, works, idles and retires.
#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "pool_core.h"
#include "uncaught.h"

namespace threadmill::internal {
namespace {

using Activity = Worker::Activity;

// Unlike `this_threads_pool`, it stays set while the thread's last destructors run.
thread_local PoolCore* current_pool = nullptr;
thread_local Worker* current_worker = nullptr;

// `thrown` is what kept the task from running, if it did not run.
void EndTask(Task& task, bool ran, const std::exception_ptr& thrown) {
  if (ran) {
    task.Finish();
  } else {
    task.Drop(absl::InternalError("the before_task hook threw: " + Describe(thrown)));
  }
}

}  // namespace

bool PoolCore::OwnsCurrentThread() const { return current_pool == this; }

Worker* PoolCore::CurrentWorker() const { return OwnsCurrentThread() ? current_worker : nullptr; }

void PoolCore::CountNewThread() {
  ++threads_;
  ++starting_threads_;
}

void PoolCore::AddThread(PendingTask first, DeferredWork& deferred) {
  CountNewThread();
  deferred.start.push_back(std::move(first));
}

absl::StatusOr<bool> PoolCore::PrestartCoreThread() {
  {
    const Locked lock(lock_);
    if (state_ != RunState::kRunning || threads_ >= settings_.core_size || options_.slots_only)
      return false;
    CountNewThread();
  }
  PendingTask nobody;
  DeferredWork deferred;
  const absl::StatusOr<Ticket> started = StartThread(nobody, deferred);
  Run(deferred);
  if (!started.ok()) return started.status();
  return true;
}

// Starts a thread that is already counted. On an error, `first` keeps its task.
absl::StatusOr<Ticket> PoolCore::StartThread(PendingTask& first, DeferredWork& deferred) {
  const auto worker = std::make_shared<Worker>();
  absl::StatusOr<Thread> thread = CallFactory(worker);

  const Locked lock(lock_);
  --starting_threads_;
  absl::StatusOr<Ticket> admitted = Ticket();
  if (thread.ok()) {
    largest_size_ = std::max(largest_size_, threads_ - starting_threads_);
    if (first.task) {
      worker->activity = Activity::kBusy;
    } else {
      ++idle_threads_;
    }
    worker->first_task = std::move(first.task);
    worker->thread = *std::move(thread);
    deferred.wake.push_back(worker.get());
  } else {
    --threads_;
    deferred.start_failed = true;
    admitted = QueueForExistingThread(first,
                                      absl::ResourceExhaustedError(absl::StrCat(
                                          "cannot start a thread: ", thread.status().message())),
                                      deferred);
  }
  Rebalance(deferred);
  return admitted;
}

absl::StatusOr<Thread> PoolCore::CallFactory(const std::shared_ptr<Worker>& worker) {
  absl::StatusOr<Thread> thread;
  const std::exception_ptr thrown = Catch([&] {
    std::string name = absl::StrCat(options_.name, "-thread-", ++threads_ever_);
    auto body = [pool = Share(), worker] { pool->ThreadMain(*worker); };
    thread = options_.thread_factory ? options_.thread_factory(std::move(name), std::move(body))
                                     : Thread::Start(std::move(name), std::move(body));
  });
  if (thrown) return absl::UnknownError(Describe(thrown));
  if (thread.ok() && !*thread) return absl::InternalError("the factory returned no thread");
  return thread;
}

void PoolCore::ThreadMain(Worker& self) {
  self.wake.Wait();
  this_threads_pool = current_executor = current_pool = this;
  current_worker = &self;
  CallHook(options_.hooks.on_thread_start);
  Work(self);
  CallHook(options_.hooks.on_thread_exit);
  this_threads_pool = current_executor = nullptr;

  Thread predecessor;  // Joined last, when nothing waits for this thread any more.
  const Change change(*this);
  predecessor = std::exchange(last_exited_, std::move(self.thread));
  --pending_hooks_;
}

// Returns once the thread has retired.
void PoolCore::Work(Worker& self) {
  Task task = std::move(self.first_task);
  while (task || (task = AwaitTask(self))) {
    bool ran = false;
    if (const std::exception_ptr thrown = RunTask(task, ran)) [[unlikely]] {
      ReportUncaught(thrown, options_.hooks.on_uncaught_exception);
      ReplaceThread(self);
      return EndTask(task, ran, thrown);
    }
    if (task.has_on_done()) {
      {
        const Change change(*this);
        MarkIdle(self, Activity::kSearching);
      }
      finishing_worker = &self;
      task.Finish();
      finishing_worker = nullptr;
    } else {
      task.Finish();
      queue_.TakeFromLane(task);
    }
  }
}

[[gnu::always_inline]] inline std::exception_ptr PoolCore::RunTask(Task& task, bool& ran) {
  const Hooks& hooks = options_.hooks;
  std::exception_ptr thrown = Catch([&] {
    if (hooks.before_task) hooks.before_task(task);
    ran = true;
    task.Run(stop_token_);
  });
  if (!hooks.after_task || !ran) return thrown;
  const std::exception_ptr hook_threw = Catch([&] { hooks.after_task(task, thrown); });
  if (thrown && hook_threw) ReportUncaught(hook_threw, hooks.on_uncaught_exception);
  return thrown ? thrown : hook_threw;
}

// The thread's own task is waiting, so no more tasks run at once than before. A queue with limits
// of its own may be holding the task back, and is left to decide.
bool PoolCore::RunOnOwnThread(Ticket ticket) {
  if (!OwnsCurrentThread()) return false;
  Task task;
  {
    Change change(*this);
    if (!settings_.paused && queue_.limits() == nullptr) task = Take(ticket, change);
    if (!task) return false;
    ++nested_tasks_;
  }
  NoteSlowCode(/*for_callback=*/true);
  const ExecutorScope scope(this);
  bool ran = false;
  const std::exception_ptr thrown = RunTask(task, ran);
  if (thrown) ReportUncaught(thrown, options_.hooks.on_uncaught_exception);
  {
    const Locked lock(lock_);
    --nested_tasks_;
    ++completed_outside_lane_;
  }
  EndTask(task, ran, thrown);
  return true;
}

void PoolCore::ReplaceThread(Worker& self) {
  Change change(*this);
  if (self.outcome) self.outcome = TaskOutcome::kFailure;
  MarkIdle(self, Activity::kInSlowCode);
  Retire();
  if (!OutOfWork() && threads_ < settings_.max_size) AddThread({}, change);
}

// Returns an empty task once the thread has retired.
Task PoolCore::AwaitTask(Worker& self) {
  Deadline idle_since = kNever;
  while (true) {
    Deadline wake_at;
    std::list<Chunk> unwanted;  // Unmapped once the lock is free.
    {
      const Change change(*this);
      MarkIdle(self, Activity::kInSlowCode);
      const bool surplus = threads_ > settings_.max_size;
      // Submitters push under the same lock. So either this look finds their task, or they find
      // this thread parked.
      if (Task task = surplus || CountAllowed(1) == 0 ? Task() : queue_.Pop()) {
        idle_.Move(self, Activity::kBusy);
        --idle_threads_;
        return task;
      }
      const Deadline now = Clock::now();
      idle_since = std::min(idle_since, now);
      const Deadline retire_at = RetirementTime(idle_since);
      if (surplus || OutOfWork() || now >= retire_at) {
        if (threads_ == 1) queue_.Trim(kNever, unwanted);  // Nobody is left to do it later.
        Retire();
        return {};
      }
      wake_at = std::min(retire_at, queue_.Trim(now, unwanted));
      idle_.Move(self, Activity::kParked);
    }
    unwanted.clear();
    Park(self, wake_at);
  }
}

void PoolCore::Park(Worker& self, Deadline deadline) {
  if (options_.spin_when_idle) self.wake.Spin();
  if (self.wake.WaitUntil(deadline)) return;
  {
    const Locked lock(lock_);
    if (self.activity == Activity::kParked) {
      idle_.Move(self, Activity::kSearching);
      return;
    }
  }
  self.wake.Wait();  // Claimed just in time, by a thread that has yet to touch the event.
}

void PoolCore::MarkIdle(Worker& self, Activity activity) {
  if (self.activity == Activity::kBusy) {
    ++completed_outside_lane_;
    ++idle_threads_;
    const std::optional<TaskOutcome> outcome = std::exchange(self.outcome, TaskOutcome::kSuccess);
    if (adaptive_ && outcome) Record(*outcome, /*backlog=*/false);
  }
  idle_.Move(self, activity);
}

// Judged under the lock, one thread at a time, so threads that time out together stop at the core
// size.
Deadline PoolCore::RetirementTime(Deadline idle_since) {
  const bool expendable = threads_ > settings_.core_size || settings_.allow_core_timeout;
  const bool last_for_queue = threads_ == 1 && !queue_.empty();
  return expendable && !last_for_queue ? After(settings_.keep_alive, idle_since) : kNever;
}

void PoolCore::Retire() {
  --threads_;
  --idle_threads_;
  ++pending_hooks_;
}

void PoolCore::MarkInSlowCode(Worker& worker, bool for_callback) {
  Change change(*this);
  idle_.Move(worker, for_callback ? Activity::kInCallback : Activity::kInSlowCode);
  // A task may just have been queued, in place of a new thread, because this one was idle.
  const std::int64_t room =
      settings_.growth == Growth::kThreadsFirst ? 0 : settings_.queue_capacity;
  if (for_callback && !has_limits_ && room != kUnbounded && MayGrowTo(settings_.max_size) &&
      queue_.counts().size - AvailableThreads() > room) {
    AddThread({}, change);
  }
}

void HandOverQueue(bool for_callback) {
  Worker* const worker = std::exchange(finishing_worker, nullptr);
  current_pool->MarkInSlowCode(*worker, for_callback);
  if (!for_callback) finishing_worker = worker;  // A callback may yet follow.
}

void PoolCore::JoinThreads() {
  Thread last;
  const Locked lock(lock_);
  last = std::move(last_exited_);
}

}  // namespace threadmill::internal
