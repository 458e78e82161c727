#include "service/rpc/unary_call.h"

#include "service/tasks/refusal.h"

namespace threadmill::service {

void UnaryCall::Begin() {
  if (size_ == Size::kSmall) return Receive(std::nullopt);
  loop().read_gate().Enter(
      backend().tasks.control().layout()->config.limits,
      [this, self = shared_from_this()](ReadGate::Turn turn) { Receive(turn); });
}

void UnaryCall::Receive(std::optional<ReadGate::Turn> turn) {
  stream().Read(&request_, Then([this, turn](bool ok) {
    if (turn) loop().read_gate().Leave(*turn);
    if (!over()) RefuseUnlessOk(ok ? body_(*this) : absl::CancelledError("no request came"));
  }));
}

void UnaryCall::Reply(const google::protobuf::Message& reply, Budget::Charge charge) {
  charge_ = std::move(charge);
  CancelTimeLimit();
  stream().WriteAndFinish(Serialize(reply), {}, Conclude(absl::OkStatus()),
                          Then([this](bool) { charge_ = {}; }));
}

void UnaryCall::RefuseUnlessOk(const absl::Status& status) {
  if (!status.ok()) Finish(status);
}

void UnaryCall::Suspend(Action on_wake, std::function<void()> on_leave) {
  on_wake_ = std::move(on_wake);
  on_leave_ = std::move(on_leave);
}

void UnaryCall::LimitWait(Duration limit) {
  time_limit_.emplace().Set(loop().queue(), GrpcDeadline(limit), Then([this](bool) {
                              if (over()) return;
                              expired_ = true;
                              if (on_leave_) on_leave_();
                              Resume();
                            }));
}

void UnaryCall::Resume() {
  Action on_wake = std::exchange(on_wake_, nullptr);  // It may call `Suspend`.
  RefuseUnlessOk(on_wake());
  if (!on_wake_) on_wake_ = std::move(on_wake);
  if (over()) StopWaiting();
}

void UnaryCall::OnGone() {
  if (on_leave_) on_leave_();
  StopWaiting();
}

void UnaryCall::StopWaiting() {
  Suspend(nullptr);
  CancelTimeLimit();
}

// gRPC frees an alarm that is destroyed just as it fires, and then uses it. So it stays until the
// call goes, which its own step holds off.
void UnaryCall::CancelTimeLimit() {
  if (time_limit_) time_limit_->Cancel();
}

absl::Status UnaryCall::Offload(Executor& executor, std::function<Action()> work) {
  absl::Status accepted =
      executor.Execute([this, self = shared_from_this(), work = std::move(work)]() mutable {
        loop().Post([this, self = std::move(self), then = work()] {
          if (!over()) RefuseUnlessOk(then());
        });
      });
  if (accepted.ok()) return accepted;
  return Refuse(Reason::kPendingLimit, "too many such calls are waiting: ", accepted.message());
}

}  // namespace threadmill::service
