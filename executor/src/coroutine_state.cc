#include "threadmill/internal/coroutine_state.h"

#include <memory>
#include <stop_token>

#include "threadmill/internal/task_producer.h"
#include "threadmill/timed_executor.h"

namespace threadmill::internal {
namespace {

thread_local int abandoned_frames = 0;

// The coroutine that this thread has resumed from within `Notify`. If it ends there, its listeners
// join that call's list, so a line of coroutines that await one another runs as a loop.
struct InlineResumption {
  const CoroutineDriver* driver = nullptr;
  ListenerList* ready = nullptr;
};
thread_local InlineResumption inline_resumption;

}  // namespace

int AbandonedFrames() { return abandoned_frames; }

// The task in which a frame goes on. The driver depends on its state, so a `Cancel` takes the task
// out of its queue, and a refusal ends the coroutine.
class CoroutineDriver::Hop final : public FutureState, public TaskProducer {
 public:
  Hop(CoroutineDriver& driver, WhenFull when_full)
      : TaskProducer(*this, driver.executor_), driver_(driver), when_full_(when_full) {}
  Hop(CoroutineDriver& driver, TimedExecutor& timers, Duration delay)
      : TaskProducer(*this, nullptr), driver_(driver), timers_(&timers), delay_(delay) {}

 private:
  // The task is placed by a listener, so that hops onto an executor that runs its tasks on the
  // caller do not deepen the stack without end.
  void Notify(ListenerList& ready) noexcept override {
    if (std::exchange(is_placed_, true) || decided()) {
      coroutine_ = {};
      Finish(*this, TakeRefusal(), ready);
    } else if (timers_ != nullptr) {
      Place([this](Task& task) { return timers_->Add(task, {.initial_delay = delay_}); }, ready);
    } else {
      Place(when_full_, ready);
    }
  }

  // A `Cancel` can come just as the task starts. The frame goes to the first.
  void RunTask(const std::stop_token& /*stop*/) noexcept override {
    if (!driver_.Unfollow(driver_.owner_)) return;
    // The frame may end, or change its executor, while the thread still refers to this one.
    const std::shared_ptr<TaskSink> executor = driver_.executor_;
    const ExecutorScope scope(executor.get());
    driver_.frame_.resume();
  }

  Listener* OnCancel(StateList& /*unwanted*/) override {
    Withdraw();
    return nullptr;
  }
  TaskLocation location() const override { return Locate(); }

  CoroutineDriver& driver_;
  Ref<FutureState> coroutine_{driver_.owner_};  // Keeps `driver_` alive.
  const WhenFull when_full_ = WhenFull::kWait;
  TimedExecutor* const timers_ = nullptr;
  const Duration delay_ = {};
  bool is_placed_ = false;
};

CoroutineDriver::CoroutineDriver(FutureState& owner, std::coroutine_handle<> frame)
    : owner_(owner),
      frame_(frame),
      executor_(current_executor != nullptr ? current_executor->shared_from_this() : nullptr) {}

// The future that the ramp will return keeps `this` alive.
void CoroutineDriver::StartInRamp() {
  ramp_.Enter();
  frame_.resume();
  ramp_.Leave();
}

bool CoroutineDriver::EndInRamp(FailurePtr& failure) {
  if (!ramp_.IsOnThisStack()) return false;
  ListenerList ready;
  Finalize(std::move(failure), ready);
  NotifyAll(ready);
  return true;
}

void CoroutineDriver::Await(FutureState& source) {
  awaited_ = Awaited::kFuture;
  future_ = &source;
  ListenerList ready;
  Follow(owner_, Ref(source), ready);
  NotifyAll(ready);
}

void CoroutineDriver::MoveTo(Executor& executor) {
  executor_ = SinkOf(executor);
  ListenerList ready;
  StartHop(*new Hop(*this, WhenFull::kApplyPolicyToStage), ready);
  NotifyAll(ready);
}

void CoroutineDriver::MoveTo(TimedExecutor& executor, Duration delay) {
  executor_ = SinkOf(executor);
  ListenerList ready;
  StartHop(*new Hop(*this, executor, delay), ready);
  NotifyAll(ready);
}

void CoroutineDriver::StartHop(Hop& hop, ListenerList& ready) {
  awaited_ = Awaited::kHop;
  Follow(owner_, Ref<Hop>::Adopt(hop), ready);
  ready.PushBack(hop);
}

void CoroutineDriver::Notify(ListenerList& ready) noexcept {
  FailurePtr refusal = awaited_ == Awaited::kHop && !is_unwanted() ? source()->failure() : nullptr;
  ReleaseSource(owner_);
  switch (std::exchange(awaited_, Awaited::kStopOfFuture)) {
    case Awaited::kFuture:
      // A coroutine or a task group that is still running may refer to this frame's variables.
      if ((future_->done() ? future_->cancelled() : future_->decided()) &&
          future_->AddStopListener(*this)) {
        return;
      }
      return GoOn(ready);
    case Awaited::kStopOfFuture:
      return GoOn(ready);
    case Awaited::kHop:
      return End(std::move(refusal), ready);
    case Awaited::kRamp:
      return Destroy(ready);
  }
}

// The coroutine has already begun, so a full executor delays it and does not end it.
void CoroutineDriver::GoOn(ListenerList& ready) {
  if (is_unwanted()) return End(nullptr, ready);
  if (executor_) return StartHop(*new Hop(*this, WhenFull::kWait), ready);
  NoteSlowCode(/*for_callback=*/true);
  const InlineResumption outer = std::exchange(inline_resumption, {this, &ready});
  frame_.resume();
  inline_resumption = outer;
}

void CoroutineDriver::End(FailurePtr failure) {
  if (inline_resumption.driver == this) return End(std::move(failure), *inline_resumption.ready);
  ListenerList ready;
  End(std::move(failure), ready);
  NotifyAll(ready);
}

void CoroutineDriver::End(FailurePtr failure, ListenerList& ready) {
  awaited_ = Awaited::kRamp;
  failure_ = std::move(failure);
  if (!ramp_.AddListener(*this)) Destroy(ready);
}

void CoroutineDriver::Destroy(ListenerList& ready) {
  NoteSlowCode(/*for_callback=*/true);
  const int abandoned = frame_.done() ? 0 : 1;
  abandoned_frames += abandoned;
  frame_.destroy();
  abandoned_frames -= abandoned;
  Finalize(std::move(failure_), ready);
}

void CoroutineDriver::Finalize(FailurePtr failure, ListenerList& ready) {
  executor_.reset();
  // The listeners must find the closure gone, and its destructor must not run under the lock.
  while (true) {
    std::shared_ptr<void> closure;
    const Locked lock(end_lock_);
    closure.swap(closure_);
    if (closure) continue;
    has_ended_ = true;
    ready.Append(end_listeners_);
    break;
  }
  Finish(owner_, std::move(failure), ready);
}

void CoroutineDriver::Keep(const std::shared_ptr<void>& closure) {
  const Locked lock(end_lock_);
  if (!has_ended_ && !closure_) closure_ = closure;
}

bool CoroutineDriver::AddEndListener(Listener& listener) {
  const Locked lock(end_lock_);
  if (!has_ended_) end_listeners_.PushBack(listener);
  return !has_ended_;
}

}  // namespace threadmill::internal
