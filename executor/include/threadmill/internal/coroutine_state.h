// The producer behind a coroutine's future, and the promise types that the language asks for.
#pragma once

#include <concepts>
#include <coroutine>
#include <cstdint>
#include <memory>
#include <utility>
#include <variant>

#include "absl/status/statusor.h"
#include "threadmill/duration.h"
#include "threadmill/future.h"
#include "threadmill/internal/coroutine_ramp.h"
#include "threadmill/internal/dependency.h"

namespace threadmill {
class TimedExecutor;
}

namespace threadmill::internal {

// How many frames this thread is destroying, of coroutines that have not reached their end.
int AbandonedFrames();

// Owns a frame. While that is suspended, exactly one party holds the right to resume or end it.
// The frame may be gone when any method returns.
class CoroutineDriver : public Dependency {
 public:
  // Runs the body up to its first suspension, for a compiler with `kRampOutlivesFrame`.
  void StartInRamp();
  // For such a compiler, at the body's end. If that is still within `StartInRamp`, completes the
  // future and returns true: the ramp will destroy the frame.
  bool EndInRamp(FailurePtr& failure);

  // For a suspended frame: it goes on when `source` is done, as a task of its executor if it has
  // one. The frame must keep `source` alive.
  void Await(FutureState& source);
  // For a suspended frame: `executor` becomes its executor, and it goes on as a task of that.
  void MoveTo(Executor& executor);
  void MoveTo(TimedExecutor& executor, Duration delay);

  // Destroys the frame, and then completes the future.
  void End(FailurePtr failure);

  bool is_unwanted() const { return owner_.decided(); }

 protected:
  CoroutineDriver(FutureState& owner, std::coroutine_handle<> frame);
  ~CoroutineDriver() = default;

  // A frame refers to the closure of its lambda, and does not own it. Only the first can be that
  // one.
  void Keep(const std::shared_ptr<void>& closure) ABSL_LOCKS_EXCLUDED(end_lock_);
  // Returns false, having done nothing, if the frame is gone.
  bool AddEndListener(Listener& listener) ABSL_LOCKS_EXCLUDED(end_lock_);
  void NoteRampReturned() { ramp_.NoteReturned(); }

 private:
  class Hop;
  // What the next `Notify` will mean.
  enum class Awaited : std::uint8_t { kFuture, kStopOfFuture, kHop, kRamp };

  void Notify(ListenerList& ready) noexcept override;
  void GoOn(ListenerList& ready);
  void StartHop(Hop& hop, ListenerList& ready);
  void End(FailurePtr failure, ListenerList& ready);
  void Destroy(ListenerList& ready);
  void Finalize(FailurePtr failure, ListenerList& ready) ABSL_LOCKS_EXCLUDED(end_lock_);

  FutureState& owner_;
  const std::coroutine_handle<> frame_;
  // Where the frame goes on after a wait. If it is null, that is wherever the wait ends.
  std::shared_ptr<TaskSink> executor_;
  Awaited awaited_ = Awaited::kFuture;
  FutureState* future_ = nullptr;  // For `kFuture`.
  FailurePtr failure_;             // For `kRamp`.
  CoroutineRamp ramp_;
  BackoffLock end_lock_;
  bool has_ended_ ABSL_GUARDED_BY(end_lock_) = false;
  std::shared_ptr<void> closure_ ABSL_GUARDED_BY(end_lock_);
  ListenerList end_listeners_ ABSL_GUARDED_BY(end_lock_);
};

template <typename T>
class CoroutineState final : public ValueState<T>, public CoroutineDriver {
 public:
  explicit CoroutineState(std::coroutine_handle<> frame) : CoroutineDriver(*this, frame) {
    if (kRampOutlivesFrame) this->AwaitFirstUse();
  }

 private:
  void KeepClosure(const std::shared_ptr<void>& closure) override { Keep(closure); }
  bool AddStopListener(Listener& listener) override { return AddEndListener(listener); }
  void ListNeeded(StateList& needed) override { ListSource(*this, needed); }
  void OnFirstUse() override { NoteRampReturned(); }
  Listener* OnCancel(StateList& unwanted) override { return Abandon(*this, unwanted); }
};

template <typename T, typename Self>
class CoroutinePromise {
 public:
  using Frame = std::coroutine_handle<Self>;

  Future<T> get_return_object() {
    state_ = new CoroutineState<T>(Frame::from_promise(static_cast<Self&>(*this)));
    return Future<T>(Ref<CoroutineState<T>>::Adopt(*state_));
  }

  struct InitialAwaiter : std::suspend_always {
    bool await_ready() const noexcept { return !kRampOutlivesFrame; }
    void await_suspend(Frame frame) const noexcept { frame.promise().driver().StartInRamp(); }
  };
  InitialAwaiter initial_suspend() const noexcept { return {}; }

  struct FinalAwaiter : std::suspend_always {
    bool await_ready() const noexcept {
      return kRampOutlivesFrame && promise->driver().EndInRamp(promise->failure_);
    }
    void await_suspend(Frame /*frame*/) const noexcept {
      promise->driver().End(std::move(promise->failure_));
    }

    CoroutinePromise* promise;
  };
  FinalAwaiter final_suspend() noexcept { return {{}, this}; }

  void unhandled_exception() { failure_ = Thrown(std::current_exception()); }

  CoroutineDriver& driver() const { return *state_; }

 protected:
  template <typename R>
  void Return(R&& result) {
    failure_ = state_->Store(std::forward<R>(result));
  }

 private:
  friend Self;
  CoroutinePromise() = default;

  CoroutineState<T>* state_ = nullptr;
  FailurePtr failure_;
};

template <typename T>
struct ValueCoroutine : CoroutinePromise<T, ValueCoroutine<T>> {
  ValueCoroutine() = default;  // Or it would be an aggregate, made from the arguments.
  void return_value(absl::StatusOr<T> result) { this->Return(std::move(result)); }
};

struct VoidCoroutine : CoroutinePromise<void, VoidCoroutine> {
  VoidCoroutine() = default;
  void return_void() { Return(std::monostate()); }
};

// The promise type of a coroutine that returns a `Future`.
template <typename P>
concept ReturnsFuture = requires(P promise) {
  { promise.driver() } -> std::same_as<CoroutineDriver&>;
};

}  // namespace threadmill::internal
