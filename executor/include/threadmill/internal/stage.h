// A future that runs a step once another is done.
#pragma once

#include <optional>
#include <type_traits>
#include <utility>

#include "threadmill/internal/dependency.h"
#include "threadmill/internal/steps.h"
#include "threadmill/internal/value_state.h"

namespace threadmill::internal {

// The value that a step's result `R` comes to in the end.
template <typename R>
struct Flatten : Unwrap<R> {};
template <typename T>
struct Flatten<Future<T>> : Flatten<T> {};

// Gives a `Future<Out>` from a `Future<In>`. If `Step` (see steps.h) does not apply, the input's
// outcome passes through. If it returns a future, the stage goes on to wait for that.
template <typename In, typename Out, typename Step>
class Stage final : public ValueState<Out>, Dependency {
 public:
  static Future<Out> Make(Future<In> input, Step step) {
    Stage& stage = *new Stage(std::move(step));
    Future<Out> output(Ref<Stage>::Adopt(stage));
    if (HasNullCallable(*stage.step_)) {
      ListenerList none;
      stage.End(Dropped(absl::InvalidArgumentError("the stage's callable is empty")), none);
    } else {
      stage.Start(FutureAccess::Release(std::move(input)));
    }
    return output;
  }

 private:
  explicit Stage(Step step) : step_(std::move(step)) {}

  void Notify(ListenerList& ready) noexcept override {
    try {
      if (this->decided()) {
        End(nullptr, ready);
      } else if (step_) {
        RunStep(ready);
      } else {
        (this->*pass_on_)(ready);
      }
    } catch (...) {
      End(Thrown(), ready);
    }
  }

  void RunStep(ListenerList& ready) {
    auto& input = static_cast<ValueState<In>&>(source());
    if (step_->Applies(input)) {
      if (Step::kRunsInline) NoteSlowCode(/*for_callback=*/true);
      Settle(CallForValue([&] { return (*step_)(input); }), ready);
    } else if constexpr (std::is_same_v<In, Out>) {
      PassOn<In>(ready);
    } else {
      End(FailurePtr(input.failure()), ready);
    }
  }

  // Takes the outcome of the source, whose value is a `V`.
  template <typename V>
  void PassOn(ListenerList& ready) {
    auto& from = static_cast<ValueState<V>&>(source());
    if (const FailurePtr& failure = from.Claim()) {
      End(FailurePtr(failure), ready);
    } else {
      Settle(from.Extract(), ready);
    }
  }

  template <typename R>
  void Settle(R&& result, ListenerList& ready) {
    if constexpr (kIsFuture<R> && !std::is_same_v<R, Out>) {
      step_.reset();
      pass_on_ = &Stage::PassOn<typename R::Value>;
      Follow(*this, FutureAccess::Release(std::forward<R>(result)), ready);
    } else {
      End(this->Store(std::forward<R>(result)), ready);
    }
  }

  void End(FailurePtr&& failure, ListenerList& ready) noexcept {
    if (!std::is_trivially_destructible_v<Step> && step_) NoteSlowCode();
    step_.reset();  // Whoever sees the result may count on the captures being gone.
    Finish(*this, std::move(failure), ready);
  }

  Listener* OnCancel(StateList& unwanted) override { return Abandon(*this, unwanted); }

  std::optional<Step> step_;
  void (Stage::*pass_on_)(ListenerList&) = nullptr;
};

}  // namespace threadmill::internal
