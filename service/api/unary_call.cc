#include "service/api/unary_call.h"

#include <atomic>
#include <memory>

namespace threadmill::service {

namespace {

// The queues of the threads that calls offload to hold 1,024, and must have room for others.
constexpr std::int64_t kMostOffloadedByClient = 32;

}  // namespace

void UnaryCall::Suspend(Action on_wake, std::function<void()> on_leave) {
  on_wake_ = std::move(on_wake);
  on_leave_ = std::move(on_leave);
}

void UnaryCall::LimitWait(Duration limit) {
  time_limit_ = api().clock.After(limit);
  timer_ = api().clock.Schedule(time_limit_, Waker());
}

absl::Status UnaryCall::Offload(Executor& executor, std::function<Action(Api&)> work,
                                IfClientLeft if_left) {
  struct Outcome {
    Action then;
    std::atomic<bool> is_ready = false;  // An earlier wait may still wake the call.
    std::atomic<bool> is_skipped = false;
  };
  ClientPermits::Permit permit;
  if (scope().is_client()) {
    permit = api().offloaded.Take(scope().client(), kMostOffloadedByClient);
    if (!permit)
      return Refuse(Reason::kKeyFull, "client ", scope().client(), " has ", kMostOffloadedByClient,
                    " such calls waiting");
  }
  const auto outcome = std::make_shared<Outcome>();
  Suspend(
      [outcome](UnaryCall& call) {
        return outcome->is_ready ? outcome->then(call) : absl::OkStatus();
      },
      [this, outcome, if_left] { outcome->is_skipped = if_left == IfClientLeft::kSkip && over(); });
  absl::Status accepted = executor.Execute(
      [&api = api(), outcome, permit = std::move(permit), wake = Waker(), work = std::move(work)] {
        if (outcome->is_skipped) return;
        outcome->then = work(api);
        outcome->is_ready = true;
        wake();
      });
  if (accepted.ok()) return accepted;
  return Refuse(Reason::kPendingLimit, "too many such calls are waiting: ", accepted.message());
}

void UnaryCall::Begin() {
  if (size_ == Size::kSmall || !transport().receives_into_memory()) return transport().Receive();
  const auto receive = [this, weak = weak_from_this()](ReceiveLimiter::Permit permit) {
    if (weak.expired() || over()) return false;
    permit_ = permit;
    transport().Receive();
    return true;
  };
  const std::shared_ptr<const ConfigSnapshot> snapshot = api().pools.snapshot();
  Limits limits = snapshot->config.limits;
  if (scope().is_client())
    limits.pending_size = snapshot->config.auth.shares.Part(scope().client(), limits.pending_size);
  loop().receive_limiter(scope().client()).Acquire(limits, receive);
}

void UnaryCall::OnReceived(bool ok) {
  if (permit_) loop().receive_limiter(scope().client()).Release(*permit_);
  if (over()) return;
  const absl::Status status = ok ? body_(*this) : absl::CancelledError("no request came");
  if (!status.ok()) Finish(status);
}

void UnaryCall::Resume() {
  if (expired() && on_leave_) on_leave_();
  Action on_wake = std::exchange(on_wake_, nullptr);  // It may call `Suspend`.
  if (const absl::Status status = on_wake(*this); !status.ok()) Finish(status);
  if (!on_wake_ && !over()) on_wake_ = std::move(on_wake);
}

void UnaryCall::OnOver(bool aborted) {
  if (aborted && on_leave_) on_leave_();
  Suspend(nullptr);
  api().clock.Cancel(timer_);
}

}  // namespace threadmill::service
