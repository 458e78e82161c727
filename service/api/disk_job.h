// Work on the spool's threads, for a call that must not wait for the disk.

#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "service/api/call.h"

namespace threadmill::service {

// One job at a time. For the call's loop alone.
template <typename Result>
class DiskJob {
 public:
  // `work` must own what it touches. The call is woken when it is done.
  void Start(Call& call, std::function<Result()> work) {
    state_ = std::make_shared<State>();
    const absl::Status accepted = call.api().spool.threads().Execute(
        [state = state_, work = std::move(work), wake = call.Waker()] {
          state->result = work();
          state->done = true;
          wake();
        });
    if (accepted.ok()) return;
    state_->result = Result(WithReason(accepted, Reason::kPendingLimit));
    state_->done = true;
    call.Waker()();
  }

  // From `Start` until `Take` has given the result.
  bool is_busy() const { return state_ != nullptr; }

  // Nothing, unless a job is done.
  std::optional<Result> Take() {
    if (!state_ || !state_->done) return std::nullopt;
    return std::move(std::exchange(state_, nullptr)->result);
  }

 private:
  struct State {
    std::optional<Result> result;
    std::atomic<bool> done = false;
  };

  std::shared_ptr<State> state_;
};

}  // namespace threadmill::service
