#include "service/api/unary_call.h"

namespace threadmill::service {

void UnaryCall::Begin() {
  if (size_ == Size::kSmall) return transport().Receive();
  const auto receive = [this, weak = weak_from_this()](ReceiveLimiter::Permit permit) {
    if (weak.expired() || over()) return false;
    permit_ = permit;
    transport().Receive();
    return true;
  };
  loop().receive_limiter().Acquire(api().pools.snapshot()->config.limits, receive);
}

void UnaryCall::OnReceived(bool ok) {
  if (permit_) loop().receive_limiter().Release(*permit_);
  if (over()) return;
  const absl::Status status = ok ? body_(*this) : absl::CancelledError("no request came");
  if (!status.ok()) Finish(status);
}

absl::Status UnaryCall::Reply(const google::protobuf::Message& reply, Budget::Charge charge) {
  charge_ = std::move(charge);
  SendAndFinish(reply);
  return absl::OkStatus();
}

void UnaryCall::Suspend(Action on_wake, std::function<void()> on_leave) {
  on_wake_ = std::move(on_wake);
  on_leave_ = std::move(on_leave);
}

void UnaryCall::LimitWait(Duration limit) {
  time_limit_ = api().clock.After(limit);
  timer_ = api().clock.Schedule(time_limit_, Waker());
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

absl::Status UnaryCall::Offload(Executor& executor, std::function<Action(Api&)> work) {
  const auto then = std::make_shared<Action>();
  Suspend([then](UnaryCall& call) { return (*then)(call); });
  absl::Status accepted =
      executor.Execute([&api = api(), then, wake = Waker(), work = std::move(work)] {
        *then = work(api);
        wake();
      });
  if (accepted.ok()) return accepted;
  return Refuse(Reason::kPendingLimit, "too many such calls are waiting: ", accepted.message());
}

}  // namespace threadmill::service
