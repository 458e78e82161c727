#include "threadmill/task_group.h"

#include <cstdint>
#include <deque>
#include <exception>
#include <iterator>
#include <map>

#include "absl/base/thread_annotations.h"
#include "absl/strings/str_cat.h"
#include "threadmill/internal/catch.h"
#include "threadmill/internal/coroutine_state.h"

namespace threadmill {
namespace {

using internal::FailurePtr;
using internal::Listener;
using internal::ListenerList;
using internal::Locked;
using internal::StateList;

// It rises while this thread destroys variables because their scope ended abnormally.
int UnwindingDepth() { return std::uncaught_exceptions() + internal::AbandonedFrames(); }

}  // namespace

class TaskGroup::Core : public std::enable_shared_from_this<Core> {
 public:
  Core(Sink executor, int limit) : executor_(std::move(executor)), limit_(limit) {
    if (limit >= 1) return;
    failure_ = internal::Dropped(absl::InvalidArgumentError(
        absl::StrCat("the task group's limit is ", limit, "; it must be at least 1")));
  }

  void Add(Starter starter) {
    {
      const Locked lock(lock_);
      if (failure_) return;
      if (slots_ >= limit_) {
        held_.push_back(std::move(starter));
        return;
      }
      ++slots_;
    }
    Start(starter);
  }

  void Cancel() { Fail(internal::Dropped(absl::CancelledError("the task group was cancelled"))); }

  Future<void> Join() {
    Joiner& joiner = *new Joiner(shared_from_this());
    Future<void> future(internal::Ref<Joiner>::Adopt(joiner));
    if (!AddStopListener(joiner)) NotifyOne(joiner);
    return future;
  }

 private:
  // The state of a future from `Join`.
  class Joiner final : public internal::ValueState<void>, public Listener {
   public:
    explicit Joiner(std::shared_ptr<Core> group) : group_(std::move(group)) {}

   private:
    void Notify(ListenerList& ready) noexcept override {
      Store(std::monostate());
      Publish(group_->failure(), ready);
      Release();
    }
    Listener* OnCancel(StateList& /*unwanted*/) override {
      group_->Cancel();
      return nullptr;
    }
    bool AddStopListener(Listener& listener) override { return group_->AddStopListener(listener); }
    void ListNeeded(StateList& needed) override { group_->ListTasks(needed); }

    const std::shared_ptr<Core> group_;
  };

  // Starts a task that was held back, and deletes itself. It is a listener so that tasks which end
  // within their own start do not deepen the stack without end.
  class Launch final : public Listener {
   public:
    Launch(std::shared_ptr<Core> group, Starter starter)
        : group_(std::move(group)), starter_(std::move(starter)) {}

   private:
    void Notify(ListenerList& /*ready*/) noexcept override {
      group_->Start(starter_);
      delete this;
    }

    const std::shared_ptr<Core> group_;
    Starter starter_;
  };

  // For a slot that is already counted.
  Slot AdoptSlot() {
    return {nullptr, [self = shared_from_this()](void* /*none*/) { self->FreeSlot(); }};
  }

  // The task's slot is already counted. It leaves `starter` empty.
  void Start(Starter& starter) {
    const Slot slot = AdoptSlot();
    Future<void> task;
    std::exception_ptr thrown =
        internal::Catch([&] { task = std::exchange(starter, nullptr)(executor_, slot); });
    if (thrown) return Fail(internal::Thrown(std::move(thrown)));
    std::uint64_t id = 0;
    {
      const Locked lock(lock_);
      if (!failure_) tasks_.emplace_hint(tasks_.end(), id = ++last_id_, task);
    }
    if (id == 0) task.Cancel();
    task.OnComplete([this, slot, id](const Future<void>& done) {
      if (const FailurePtr& failure = internal::FutureAccess::State(done).failure()) Fail(failure);
      const Locked lock(lock_);
      tasks_.erase(id);
    });
  }

  void Fail(FailurePtr failure) {
    Slot slot;  // Holds back the joins until the tasks that never started are destroyed.
    std::deque<Starter> held;
    std::map<std::uint64_t, Future<void>> tasks;
    {
      const Locked lock(lock_);
      if (failure_) return;
      failure_ = std::move(failure);
      slot = AdoptSlot();
      ++slots_;
      held.swap(held_);
      tasks.swap(tasks_);
    }
    // Last first, so that a task that stops does not make way for one about to be cancelled.
    while (!tasks.empty()) tasks.extract(std::prev(tasks.end())).mapped().Cancel();
  }

  void FreeSlot() {
    ListenerList ready;
    {
      const Locked lock(lock_);
      if (!held_.empty()) {
        ready.PushBack(*new Launch(shared_from_this(), std::move(held_.front())));
        held_.pop_front();
      } else if (--slots_ == 0) {
        ready.Append(stop_listeners_);
      }
    }
    NotifyAll(ready);
  }

  // Returns false, having done nothing, if every task has stopped.
  bool AddStopListener(Listener& listener) {
    const Locked lock(lock_);
    if (slots_ > 0) stop_listeners_.PushBack(listener);
    return slots_ > 0;
  }

  void ListTasks(StateList& needed) {
    const Locked lock(lock_);
    for (const auto& [id, task] : tasks_) needed.emplace_back(internal::FutureAccess::State(task));
  }

  FailurePtr failure() {
    const Locked lock(lock_);
    return failure_;
  }

  const Sink executor_;
  const int limit_;
  internal::BackoffLock lock_;
  std::int64_t slots_ ABSL_GUARDED_BY(lock_) = 0;
  std::deque<Starter> held_ ABSL_GUARDED_BY(lock_);  // Empty while `slots_` is below the limit.
  // The started tasks that are neither complete nor cancelled.
  std::map<std::uint64_t, Future<void>> tasks_ ABSL_GUARDED_BY(lock_);
  std::uint64_t last_id_ ABSL_GUARDED_BY(lock_) = 0;
  FailurePtr failure_ ABSL_GUARDED_BY(lock_);
  ListenerList stop_listeners_ ABSL_GUARDED_BY(lock_);
};

TaskGroup::TaskGroup(Executor& executor, int limit)
    : core_(std::make_shared<Core>(internal::SinkOf(executor), limit)),
      unwinding_at_start_(UnwindingDepth()) {}

TaskGroup::~TaskGroup() {
  if (UnwindingDepth() > unwinding_at_start_) Cancel();
  Join().Wait();
}

void TaskGroup::Add(Starter starter) { core_->Add(std::move(starter)); }

// The copy of `core_` is for a coroutine that the end of the last task resumes, and that may
// destroy this group.
void TaskGroup::Cancel() { std::shared_ptr(core_)->Cancel(); }

Future<void> TaskGroup::Join() { return core_->Join(); }

}  // namespace threadmill
