// A task that runs many times, and when it does.
#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "threadmill/duration.h"
#include "threadmill/future.h"
#include "threadmill/internal/catch.h"
#include "threadmill/internal/promised_call.h"

namespace threadmill::internal {

enum class Repeat : std::uint8_t { kNo, kAtFixedRate, kWithFixedDelay };

struct Timing {
  Repeat repeat = Repeat::kNo;
  Duration initial_delay = {};
  Duration period = {};
};

// When a periodic task is next due, given that the run due at `last_due` ended at `now`.
constexpr Deadline NextRun(const Timing& timing, Deadline last_due, Deadline now) {
  if (timing.repeat == Repeat::kWithFixedDelay) return After(timing.period, now);
  if (now < last_due) return After(timing.period, last_due);  // Run early, after `ShutdownNow`.
  return After(timing.period - (now - last_due) % timing.period, now);
}

// Is finished only after a run that threw; otherwise it runs until it is dropped.
template <typename F>
class PeriodicCall {
 public:
  PeriodicCall(F callable, Ref<TaskState<void>> state)
      : callable_(std::move(callable)), state_(std::move(state)) {}

  void operator()(const std::stop_token& stop) {
    if (state_->decided()) return;
    const std::exception_ptr thrown = Catch([&] {
      if constexpr (std::is_same_v<F, Task>) {
        // Calling a task would end it.
        auto run = [this](const std::stop_token& token) { callable_->Run(token); };
        CallCancellably(run, *state_, stop);
      } else {
        CallCancellably(*callable_, *state_, stop);
      }
    });
    if (!thrown) return;
    state_->run_failure = Thrown(thrown);
    state_->run_failure->MarkRead();  // By the executor.
    std::rethrow_exception(thrown);
  }

  void OnDone() { OnDropped(absl::OkStatus()); }

  void OnDropped(const absl::Status& reason) {
    NoteSlowCode();
    EndWrapped(callable_, reason);
    TaskState<void>::End(std::move(state_), reason);
  }

 private:
  std::optional<F> callable_;
  Ref<TaskState<void>> state_;
};

}  // namespace threadmill::internal
