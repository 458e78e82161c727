// How a callable becomes a task and a future.
#pragma once

#include <memory>
#include <type_traits>
#include <utility>

#include "absl/status/statusor.h"
#include "threadmill/internal/promised_call.h"
#include "threadmill/internal/steps.h"
#include "threadmill/internal/task_sink.h"
#include "threadmill/internal/task_stage.h"

namespace threadmill::internal {

// The stage for a task that returns a future, which the task's own future goes on to wait for.
template <typename F>
using UnwrappingStage = TaskStage<void, ValueOf<F>, SubmittedStep<F>>;

// Wraps `callable` in a `Wrapper`, gives that to `place` as a task, and returns the task's future.
// `place` returns a `StatusOr<TaskLocation>`.
template <template <typename> typename Wrapper = PromisedCall, typename F, typename Place>
Future<ValueOf<F>> PlaceWithFuture(F callable, Place place) {
  if constexpr (kIsFuture<ReturnOf<F>>) {
    return UnwrappingStage<F>::Submit({std::move(callable)}, nullptr, TaskProducer::Placer(place));
  } else {
    using State = TaskState<ValueOf<F>>;
    State& state = *new State();
    Future<ValueOf<F>> future(Ref<State>::Adopt(state));
    auto producer = Ref<State>::Adopt(state);
    if (IsNull(callable)) {
      state.Complete(Dropped(absl::InvalidArgumentError("the task is empty")));
    } else {
      Task task = Wrapper<F>(std::move(callable), std::move(producer));
      state.Locate(place(task));
    }
    return future;
  }
}

template <typename F>
Future<ValueOf<F>> SubmitTo(const std::shared_ptr<TaskSink>& sink, F callable, WhenFull when_full) {
  if constexpr (kIsFuture<ReturnOf<F>>) {
    return UnwrappingStage<F>::Submit({std::move(callable)}, sink, when_full);
  } else {
    return PlaceWithFuture(std::move(callable), [&](Task& task) -> absl::StatusOr<TaskLocation> {
      const absl::StatusOr<Ticket> ticket = sink->Place(task, when_full);
      if (!ticket.ok()) return ticket.status();
      return TaskLocation{sink, *ticket};
    });
  }
}

}  // namespace threadmill::internal
