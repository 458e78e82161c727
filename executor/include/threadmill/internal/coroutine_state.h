// The producer behind a coroutine's future, and the promise types that the language asks for.
#pragma once

#include <concepts>
#include <coroutine>
#include <memory>
#include <utility>
#include <variant>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "threadmill/future.h"
#include "threadmill/internal/dependency.h"

namespace threadmill::internal {

// Owns a frame. While that is suspended, exactly one party holds the right to `Resume` or `End` it.
// The frame may be gone when any method returns.
class CoroutineDriver : public Dependency {
 public:
  // For a suspended frame: it goes on when `source` is done, or in the task that `submit` places.
  void Await(Ref<FutureState> source);
  void Hop(absl::FunctionRef<Future<void>(Task)> submit);

  // Destroys the frame, and then completes the future.
  void End(FailurePtr failure);

  bool is_unwanted() const { return owner_.decided(); }

 protected:
  CoroutineDriver(FutureState& owner, std::coroutine_handle<> frame)
      : owner_(owner), frame_(frame) {}
  ~CoroutineDriver() = default;

  // A frame refers to the closure of its lambda, and does not own it. Only the first can be that
  // one.
  void Keep(const std::shared_ptr<void>& closure) ABSL_LOCKS_EXCLUDED(closure_lock_);

 private:
  void Notify(ListenerList& ready) noexcept override;
  void Resume();

  FutureState& owner_;
  const std::coroutine_handle<> frame_;
  // Set while the frame runs inside `Notify`. If it ends there, its listeners go to this list.
  ListenerList* ready_ = nullptr;
  BackoffLock closure_lock_;
  std::shared_ptr<void> closure_ ABSL_GUARDED_BY(closure_lock_);
  bool has_ended_ ABSL_GUARDED_BY(closure_lock_) = false;
};

template <typename T>
class CoroutineState final : public ValueState<T>, public CoroutineDriver {
 public:
  explicit CoroutineState(std::coroutine_handle<> frame) : CoroutineDriver(*this, frame) {}

  void KeepClosure(const std::shared_ptr<void>& closure) override { Keep(closure); }

 private:
  Listener* OnCancel(StateList& unwanted) override { return Abandon(*this, unwanted); }
};

template <typename T, typename Self>
class CoroutinePromise {
 public:
  Future<T> get_return_object() {
    state_ =
        new CoroutineState<T>(std::coroutine_handle<Self>::from_promise(static_cast<Self&>(*this)));
    return Future<T>(Ref<CoroutineState<T>>::Adopt(*state_));
  }

  std::suspend_never initial_suspend() const noexcept { return {}; }

  struct FinalAwaiter : std::suspend_always {
    void await_suspend(std::coroutine_handle<Self> frame) const noexcept {
      frame.promise().driver().End(std::move(frame.promise().failure_));
    }
  };
  FinalAwaiter final_suspend() const noexcept { return {}; }

  void unhandled_exception() { failure_ = Thrown(); }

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
