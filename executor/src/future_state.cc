#include "threadmill/internal/future_state.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "needed_tasks.h"
#include "spin.h"
#include "threadmill/internal/event.h"
#include "uncaught.h"

namespace threadmill::internal {
namespace {

// A task that a waiting thread could run may be queued later: a stage, or a coroutine's next step.
// Nothing tells the thread, which would cost every stage something, so it looks again after pauses
// that double. A longer limit would save wake-ups, and leave a pool of waiting threads idle longer.
constexpr std::chrono::microseconds kFirstLookPause(250);
constexpr std::chrono::milliseconds kLongestLookPause(250);

void RunCallback(Task& callback) {
  const ExecutorScope scope(nullptr);
  if (const std::exception_ptr thrown = Catch(callback)) ReportUncaught(thrown);
}

// Deletes itself.
class Callback final : public Listener, public CachedBlock {
 public:
  explicit Callback(Task task) : task_(std::move(task)) {}

  void Notify(ListenerList& /*ready*/) noexcept override {
    NoteSlowCode(/*for_callback=*/true);
    RunCallback(task_);
    delete this;
  }

 private:
  Task task_;
};

}  // namespace

// A blocked thread. Whoever takes it out of the list wakes it, so it is woken exactly once.
class FutureState::Waiter final : public Listener {
 public:
  explicit Waiter(FutureState& state) : state_(state) {}

  void Wait(Deadline deadline, const std::stop_token& stop) {
    if (!Enter()) return;
    const std::stop_callback on_stop(stop, [this] { Leave(); });
    if (woken_.WaitUntil(deadline)) return;
    Leave();
    woken_.Wait();
  }

  void Notify(ListenerList& /*ready*/) noexcept override { woken_.Set(); }

 private:
  bool Enter() {
    const Locked lock(state_.lock_);
    if (state_.done()) return false;
    state_.listeners_.PushFront(*this);
    ++state_.waiters_;
    return true;
  }

  void Leave() {
    {
      const Locked lock(state_.lock_);
      if (state_.done() || std::exchange(has_left_, true)) return;
      state_.listeners_.Erase(*this);
      --state_.waiters_;
    }
    woken_.Set();
  }

  FutureState& state_;
  bool has_left_ = false;  // Guarded by the state's lock.
  Event woken_;
};

bool FutureState::Block(Deadline deadline, const std::stop_token& stop) {
  NotifyDeferred();
  const auto sleep_until = [&](Deadline end) {
    if (Clock::now() < end && !SpinFor([this] { return done(); })) Waiter(*this).Wait(end, stop);
  };
  if (deadline != kNever || this_threads_pool == nullptr) {
    sleep_until(deadline);
    return done();
  }
  Duration pause = kFirstLookPause;
  while (!done() && !stop.stop_requested()) {
    if (RunNeededTasks(*this, stop)) {
      pause = kFirstLookPause;
    } else {
      sleep_until(After(pause));
      pause = std::min<Duration>(2 * pause, kLongestLookPause);
    }
  }
  return done();
}

void FutureState::Complete(FailurePtr failure) {
  ListenerList ready;
  Publish(std::move(failure), ready);
  NotifyAll(ready);
}

bool FutureState::Cancel() {
  if (decided()) return false;
  StateList states = {Ref(*this)};
  std::vector<Listener*> abandoned;
  for (std::size_t next = 0; next < states.size(); ++next) {
    if (!states[next]->BeginCancel(states, abandoned.emplace_back())) states[next] = {};
  }
  // From upstream down. So whoever sees a state cancelled finds all before it cancelled too, and a
  // destructor among its captures may wait for them.
  ListenerList ready;
  for (std::size_t next = states.size(); next-- > 0;) {
    if (abandoned[next] != nullptr) NotifyOne(*abandoned[next]);
    if (states[next]) states[next]->EndCancel(ready);
  }
  NotifyAll(ready);
  return static_cast<bool>(states.front());
}

bool FutureState::BeginCancel(StateList& unwanted, Listener*& abandoned) {
  std::stop_source stop(std::nostopstate);
  {
    const Locked lock(lock_);
    if (decided()) return false;
    phase_.store(Phase::kCancelling, std::memory_order_relaxed);
    stop = stop_;
  }
  abandoned = OnCancel(unwanted);
  stop.request_stop();
  return true;
}

void FutureState::EndCancel(ListenerList& ready) {
  static const auto* const kCancelled =
      new FailurePtr(Dropped(absl::CancelledError("the task was cancelled")));
  Announcement announcement(ready);
  const Locked lock(lock_);
  MarkDone(FailurePtr(*kCancelled), announcement);
}

std::stop_source FutureState::stop_source() {
  const Locked lock(lock_);
  if (!stop_.stop_possible()) {
    stop_ = std::stop_source();
    if (done() ? cancelled() : decided()) stop_.request_stop();  // It has no callbacks yet.
  }
  return stop_;
}

bool FutureState::RemoveDependent(Listener& listener, StateList* unwanted) {
  if (done()) return false;
  const Locked lock(lock_);
  if (done()) return false;
  listeners_.Erase(listener);
  if (--dependents_ == 0 && unwanted != nullptr) unwanted->emplace_back(*this);
  return true;
}

void FutureState::ListIfPending(StateList& list) {
  const Locked lock(lock_);
  if (!done()) list.emplace_back(*this);
}

void FutureState::CancelUnlessDependedOn() {
  {
    const Locked lock(lock_);
    if (dependents_ > 0) return;
  }
  Cancel();
}

void FutureState::AddCallback(Task callback) {
  if (!done()) {
    const Locked lock(lock_);
    if (!done()) {
      listeners_.PushBack(*new Callback(std::move(callback)));
      return;
    }
  }
  RunCallback(callback);
}

bool FutureState::cancelled() const {
  return failure_ && !failure_->returned && absl::IsCancelled(failure_->status);
}

const FailurePtr& FutureState::MarkTaken() {
  if (failure_ && !failure_->returned) return failure_;
  return taken_.exchange(true, std::memory_order_relaxed) ? AlreadyTaken() : failure_;
}

const FailurePtr& FutureState::AlreadyTaken() {
  static const auto* const kTaken =
      new FailurePtr(Returned(absl::FailedPreconditionError("the result was already taken")));
  return *kTaken;
}

}  // namespace threadmill::internal
