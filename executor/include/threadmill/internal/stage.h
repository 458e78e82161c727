// A future that runs a step once another is done.
#pragma once

#include <optional>
#include <type_traits>
#include <utility>

#include "threadmill/internal/catch.h"
#include "threadmill/internal/dependency.h"
#include "threadmill/internal/value_state.h"

namespace threadmill::internal {

// What every stage does with its step's result: it completes with a value or a failure, and goes on
// to wait for a future. `Producer` is `Dependency` or derives from it.
template <typename Out, typename Producer>
class StageState : public ValueState<Out>, protected Producer {
 protected:
  // If both are null, a value has been stored.
  struct Outcome {
    FailurePtr failure = {};
    Ref<FutureState> next = {};
  };

  template <typename... Arguments>
  explicit StageState(Arguments&&... arguments) : Producer(std::forward<Arguments>(arguments)...) {}

  static Outcome EmptyCallable() {
    return {Dropped(absl::InvalidArgumentError("the stage's callable is empty"))};
  }

  // The outcome of `produce`, which returns one or throws.
  template <typename F>
  [[gnu::always_inline]] static Outcome Attempt(F produce) {
    Outcome outcome;
    if (std::exception_ptr thrown = Catch([&] { outcome = produce(); })) [[unlikely]] {
      outcome.failure = Thrown(std::move(thrown));
    }
    return outcome;
  }

  template <typename R>
  Outcome Accept(R&& result) {
    if constexpr (kIsFuture<R> && !std::is_same_v<R, Out>) {
      pass_on_ = [](StageState& stage) { return stage.template PassOn<typename R::Value>(); };
      return {.next = FutureAccess::Release(std::forward<R>(result))};
    } else {
      return {this->Store(std::forward<R>(result))};
    }
  }

  // For an input that the step does not apply to.
  template <typename In>
  Outcome Skip() {
    if constexpr (std::is_same_v<In, Out>) {
      return PassOn<In>();
    } else {
      return {this->source()->failure()};
    }
  }

  // For the future that the step returned.
  Outcome PassOnNext() { return pass_on_(*this); }

  // `this` may be gone when it returns.
  void Settle(Outcome&& outcome, ListenerList& ready) {
    if (outcome.next) {
      this->Follow(*this, std::move(outcome.next), ready);
    } else {
      this->Finish(*this, std::move(outcome.failure), ready);
    }
  }

  // Whoever sees the result may count on the captures being gone.
  template <typename Step>
  static void Destroy(std::optional<Step>& step) {
    if (!std::is_trivially_destructible_v<Step> && step) NoteSlowCode();
    step.reset();
  }

  Listener* OnCancel(StateList& unwanted) override { return this->Abandon(*this, unwanted); }

 private:
  // Takes the outcome of the source, whose value is a `V`.
  template <typename V>
  Outcome PassOn() {
    auto& from = static_cast<ValueState<V>&>(*this->source());
    if (const FailurePtr& failure = from.Claim()) return {failure};
    return Accept(from.Extract());
  }

  void ListNeeded(StateList& needed) override { this->ListSource(*this, needed); }

  Outcome (*pass_on_)(StageState&) = nullptr;
};

// Gives a `Future<Out>` from a `Future<In>`, by a `Step` (see steps.h) that runs on the thread that
// completes the input. If the step does not apply, the input's outcome passes through.
template <typename In, typename Out, typename Step>
class InlineStage final : public StageState<Out, Dependency> {
 public:
  static Future<Out> Make(Future<In> input, Step step) {
    InlineStage& stage = *new InlineStage(std::move(step));
    Future<Out> output(Ref<InlineStage>::Adopt(stage));
    if (IsNull(stage.step_->callable)) {
      ListenerList none;
      stage.step_.reset();
      stage.Settle(InlineStage::EmptyCallable(), none);
    } else {
      stage.Start(FutureAccess::Release(std::move(input)));
    }
    return output;
  }

 private:
  using Outcome = typename StageState<Out, Dependency>::Outcome;

  explicit InlineStage(Step step) : step_(std::move(step)) {}

  void Notify(ListenerList& ready) noexcept override {
    Outcome outcome = this->Attempt([this] { return Advance(); });
    this->Destroy(step_);
    this->Settle(std::move(outcome), ready);
  }

  Outcome Advance() {
    if (this->decided()) return {};
    if (!step_) return this->PassOnNext();
    auto* const input = static_cast<ValueState<In>*>(this->source());
    if (!step_->Applies(*input)) return this->template Skip<In>();
    NoteSlowCode(/*for_callback=*/true);
    return this->Accept(CallForValue([&] { return (*step_)(input); }));
  }

  std::optional<Step> step_;
};

}  // namespace threadmill::internal
