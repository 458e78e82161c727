// Work on the spool's threads, for a call that must not wait for the disk.

#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "service/base/spool.h"
#include "service/base/status.h"
#include "service/model/refusal.h"

namespace threadmill::service {

// The refusal of a request for which the spool has failed, which a later try may get past.
inline absl::Status SpoolRefusal(const absl::Status& error) {
  const bool is_past_share = absl::IsOutOfRange(error);
  return Refusal(is_past_share ? Reason::kKeyFull : Reason::kPendingLimit, MessageOf(error));
}

// One job at a time. For the call's loop alone.
template <typename Result>
class DiskJob {
 public:
  // `work` must own what it touches. `wake` is called, on any thread, when it is done.
  void Start(Spool& spool, const std::function<void()>& wake, std::function<Result()> work) {
    state_ = std::make_shared<State>();
    const absl::Status accepted =
        spool.threads().Execute([state = state_, work = std::move(work), wake]() mutable {
          // The work lets go of its buffers and files before the call goes on.
          state->result = std::exchange(work, nullptr)();
          state->done = true;
          wake();
        });
    if (accepted.ok()) return;
    state_->result = Result(WithReason(accepted, Reason::kPendingLimit));
    state_->done = true;
    wake();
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
