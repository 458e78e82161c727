// A future that you complete yourself.
#pragma once

#include <exception>
#include <stop_token>
#include <type_traits>
#include <utility>
#include <variant>

#include "absl/status/status.h"
#include "threadmill/future.h"

namespace threadmill {

// Brings a result from outside any pool, such as a callback's, into a chain of futures.
//
//   Promise<Reply> promise;
//   Future<Reply> reply = promise.future();
//   client.Send(request, [promise = std::move(promise)](Reply got) { promise.SetValue(got); });
//
// Its methods may be called from any thread. The first outcome wins, be it a `Set` or the future's
// `Cancel`, and each `Set` says whether it did. Inline stages and callbacks run inside that call
// or, if it is itself nested 32 deep in those, when the innermost returns or waits for a future.
// Destroying a promise that has no outcome completes its future as CANCELLED.
template <typename T>
class Promise {
 public:
  Promise() : state_(internal::Ref<State>::Adopt(*new State())) {}
  Promise(Promise&&) noexcept = default;
  Promise& operator=(Promise&& other) noexcept {
    Promise(std::move(other)).Swap(*this);
    return *this;
  }

  ~Promise() {
    if (!state_ || state_->decided()) return;
    Fail(internal::Dropped(absl::CancelledError("the promise was destroyed with no result")));
  }

  // A promise that has been moved from has an empty future, and sets nothing.
  Future<T> future() const { return state_ ? Future<T>(internal::Ref(*state_)) : Future<T>(); }

  // Stop is requested when the future is cancelled.
  std::stop_token stop_token() const {
    return state_ ? state_->stop_source().get_token() : std::stop_token();
  }

  // `value` is moved under a lock, so its move constructor must not use this promise.
  bool SetValue(internal::Stored<T> value) const {
    return Set(nullptr, [&] { state_->Store(std::move(value)); });
  }
  bool SetValue() const
    requires std::is_void_v<T>
  {
    return SetValue(std::monostate());
  }

  // An OK status, or a null exception, becomes INVALID_ARGUMENT.
  bool SetError(const absl::Status& error) const {
    return Fail(internal::Returned(error.ok() ? NoError() : error));
  }
  bool SetException(std::exception_ptr thrown) const {
    return thrown ? Fail(internal::Thrown(std::move(thrown))) : SetError(NoError());
  }

 private:
  struct State final : internal::ValueState<T> {
    State() : internal::ValueState<T>(/*references=*/1) {}
  };

  static absl::Status NoError() {
    return absl::InvalidArgumentError("the promise was failed with no error");
  }

  void Swap(Promise& other) noexcept { std::swap(state_, other.state_); }

  bool Fail(internal::FailurePtr failure) const {
    return Set(std::move(failure), [] {});
  }

  // Whoever sees the outcome may destroy the promise, so nothing touches it after `Publish`.
  template <typename F>
  bool Set(internal::FailurePtr&& failure, F store) const {
    internal::ListenerList ready;
    if (!state_ || !state_->Publish(std::move(failure), ready, store)) return false;
    if (!ready.empty()) NotifyAll(ready);
    return true;
  }

  internal::Ref<State> state_;
};

// Futures that are complete from the start.
template <typename T>
Future<T> MakeReadyFuture(T value) {
  const Promise<T> promise;
  promise.SetValue(std::move(value));
  return promise.future();
}

inline Future<void> MakeReadyFuture() {
  const Promise<void> promise;
  promise.SetValue();
  return promise.future();
}

template <typename T>
Future<T> MakeFailedFuture(const absl::Status& error) {
  const Promise<T> promise;
  promise.SetError(error);
  return promise.future();
}

}  // namespace threadmill
