// A future whose step runs as a task of an executor.
#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <type_traits>
#include <utility>

#include "threadmill/internal/promised_call.h"
#include "threadmill/internal/stage.h"
#include "threadmill/internal/task_producer.h"

namespace threadmill::internal {

// Like `InlineStage`. It is notified when its input is done, when its task has ended, and then when
// a future that the step returned is done.
template <typename In, typename Out, typename Step>
class TaskStage final : public StageState<Out, TaskProducer> {
 public:
  static Future<Out> Make(Future<In> input, Step step, std::shared_ptr<TaskSink> executor) {
    return Create(std::move(step), std::move(executor), [&](TaskStage& stage, ListenerList&) {
      stage.Start(FutureAccess::Release(std::move(input)));
    });
  }

  // A stage with no input, whose task is placed at once. `how` is a `WhenFull` or a `Placer`.
  template <typename How>
  static Future<Out> Submit(Step step, std::shared_ptr<TaskSink> executor, How how) {
    return Create(std::move(step), std::move(executor), [&](TaskStage& stage, ListenerList& ready) {
      stage.awaited_ = Awaited::kTask;
      stage.Place(how, ready);
    });
  }

 private:
  using Base = StageState<Out, TaskProducer>;
  using Outcome = typename Base::Outcome;
  enum class Awaited : std::uint8_t { kInput, kTask, kNext };

  TaskStage(Step step, std::shared_ptr<TaskSink> executor)
      : Base(*this, std::move(executor)), step_(std::move(step)) {}

  template <typename F>
  static Future<Out> Create(Step step, std::shared_ptr<TaskSink> executor, F begin) {
    TaskStage& stage = *new TaskStage(std::move(step), std::move(executor));
    Future<Out> output(Ref<TaskStage>::Adopt(stage));
    ListenerList ready;
    if (IsNull(stage.step_->callable)) {
      stage.EndWithoutTask(Base::EmptyCallable(), ready);
    } else {
      begin(stage, ready);
    }
    if (!ready.empty()) NotifyAll(ready);
    return output;
  }

  void Notify(ListenerList& ready) noexcept override {
    switch (awaited_) {
      case Awaited::kInput:
        if (this->decided()) return EndWithoutTask({}, ready);
        if (!step_->Applies(*input())) {
          return EndWithoutTask(this->Attempt([this] { return this->template Skip<In>(); }), ready);
        }
        awaited_ = Awaited::kTask;
        return this->Place(WhenFull::kApplyPolicyToStage, ready);
      case Awaited::kTask:
        if (step_) outcome_.failure = this->TakeRefusal();
        return Conclude(std::move(outcome_), ready);
      case Awaited::kNext:
        return Conclude(
            this->decided() ? Outcome() : this->Attempt([this] { return this->PassOnNext(); }),
            ready);
    }
  }

  void RunTask(const std::stop_token& pool_stop) noexcept override {
    if (!this->decided()) {
      outcome_ = this->Attempt(
          [&] { return this->Accept(CallForValue([&] { return CallStep(pool_stop); })); });
    }
    step_.reset();
  }

  auto CallStep(const std::stop_token& pool_stop) {
    if constexpr (std::is_invocable_v<Step&, ValueState<In>*>) {
      return (*step_)(input());
    } else {
      auto call = [this](const std::stop_token& stop) { return (*step_)(input(), stop); };
      return CallCancellably(call, *this, pool_stop);
    }
  }

  void EndWithoutTask(Outcome outcome, ListenerList& ready) {
    this->ReleaseExecutor();
    Conclude(std::move(outcome), ready);
  }

  void Conclude(Outcome outcome, ListenerList& ready) {
    awaited_ = Awaited::kNext;
    this->Destroy(step_);
    this->Settle(std::move(outcome), ready);
  }

  ValueState<In>* input() const { return static_cast<ValueState<In>*>(this->source()); }

  Listener* OnCancel(StateList& unwanted) override {
    Listener* const abandoned = Base::OnCancel(unwanted);
    this->Withdraw();
    return abandoned;
  }
  TaskLocation location() const override { return this->Locate(); }

  Awaited awaited_ = Awaited::kInput;
  std::optional<Step> step_;
  Outcome outcome_;
};

}  // namespace threadmill::internal
