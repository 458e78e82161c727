#include "threadmill/timer_queue.h"

#include <map>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/memory/memory.h"
#include "threadmill/internal/backoff_lock.h"
#include "threadmill/internal/event.h"

namespace threadmill {

using internal::Locked;

// Shared with the thread, so that a timer may destroy the queue.
class TimerQueue::Timers {
 public:
  Id Add(Deadline due, Task task) {
    Id id = {.due = due};
    {
      const Locked lock(lock_);
      id.number = ++last_number_;
      tasks_.emplace(id, std::move(task));
      if (due >= alarm_) return id;
      alarm_ = due;
    }
    changed_.Set();
    return id;
  }

  Task Remove(Id id) {
    const Locked lock(lock_);
    auto node = tasks_.extract(id);
    return node.empty() ? Task() : std::move(node.mapped());
  }

  void Stop() {
    std::map<Id, Task> dropped;
    {
      const Locked lock(lock_);
      stopped_ = true;
      dropped.swap(tasks_);
    }
    changed_.Set();
  }

  void FireUntilStopped() {
    while (true) {
      Task due;
      Deadline alarm;
      {
        const Locked lock(lock_);
        if (stopped_) return;
        changed_.Reset();
        alarm = alarm_ = tasks_.empty() ? kNever : tasks_.begin()->first.due;
        if (alarm <= Clock::now()) due = std::move(tasks_.extract(tasks_.begin()).mapped());
      }
      if (due) {
        due();
      } else {
        changed_.WaitUntil(alarm);
      }
    }
  }

 private:
  internal::BackoffLock lock_;
  std::map<Id, Task> tasks_ ABSL_GUARDED_BY(lock_);
  std::uint64_t last_number_ ABSL_GUARDED_BY(lock_) = 0;
  Deadline alarm_ ABSL_GUARDED_BY(lock_) = kNever;  // When the thread will look again.
  bool stopped_ ABSL_GUARDED_BY(lock_) = false;
  internal::Event changed_;
};

absl::StatusOr<std::unique_ptr<TimerQueue>> TimerQueue::Create(std::string thread_name) {
  auto timers = std::make_shared<Timers>();
  absl::StatusOr<Thread> thread =
      Thread::Start(std::move(thread_name), [timers] { timers->FireUntilStopped(); });
  if (!thread.ok()) return thread.status();
  return absl::WrapUnique(new TimerQueue(std::move(timers), *std::move(thread)));
}

TimerQueue::TimerQueue(std::shared_ptr<Timers> timers, Thread thread)
    : timers_(std::move(timers)), thread_(std::move(thread)) {}

TimerQueue::~TimerQueue() { timers_->Stop(); }

TimerQueue::Id TimerQueue::Schedule(Deadline due, Task task) {
  const std::shared_ptr<Timers> timers = timers_;  // Once added, `task` may destroy `this`.
  return timers->Add(due, std::move(task));
}

Task TimerQueue::Cancel(Id id) { return timers_->Remove(id); }

}  // namespace threadmill
