// A call with one request and one reply.
#pragma once

#include <functional>
#include <optional>
#include <utility>

#include "service/api/call.h"

namespace threadmill::service {

class UnaryCall final : public Call {
 public:
  // Replies, or arranges to, and returns OK; or returns the refusal.
  using Action = std::function<absl::Status(UnaryCall&)>;
  using Body = absl::Status (*)(UnaryCall&);

  // Large requests go through the `ReceiveLimiter`, if they are received into memory.
  enum class Size : std::uint8_t { kSmall, kLarge };

  UnaryCall(const CallContext& context, Body body, Size size)
      : Call(context), body_(body), size_(size) {}

  template <typename Message>
  absl::StatusOr<Message> Read() const {
    Message message;
    RETURN_IF_ERROR(Decode(message));
    return message;
  }

  void Acknowledge(const std::string& task_id) const { transport().Acknowledge(task_id); }

  // `charge` is held until the reply is sent.
  absl::Status Reply(const google::protobuf::Message& reply, Budget::Charge charge = {}) {
    charge_ = std::move(charge);
    SendAndFinish(reply);
    return absl::OkStatus();
  }

  template <typename Response>
  static Action ReplyWith(absl::StatusOr<Response> reply) {
    return [reply = std::move(reply)](UnaryCall& call) {
      return reply.ok() ? call.Reply(*reply) : reply.status();
    };
  }

  // Has `on_wake` run whenever `Waker` is called, until it replies or refuses. `on_leave` runs if
  // the wait ends without a wake-up: the client left, or the time limit passed.
  void Suspend(Action on_wake, std::function<void()> on_leave = nullptr) {
    on_wake_ = std::move(on_wake);
    on_leave_ = std::move(on_leave);
  }

  // Wakes the call once more after `limit`, with `expired` true.
  void LimitWait(Duration limit) {
    time_limit_ = api().clock.After(limit);
    timer_ = api().clock.Schedule(time_limit_, Waker());
  }

  bool expired() const { return time_limit_ != kNever && api().clock.Now() >= time_limit_; }

  enum class IfClientLeft : std::uint8_t { kSkip, kRun };

  // Runs `work` on `executor`, and then what it returns on the loop, if the client is still there.
  absl::Status Offload(Executor& executor, std::function<Action(Api&)> work,
                       IfClientLeft if_left = IfClientLeft::kSkip) {
    struct Outcome {
      Action then;
      std::atomic<bool> is_ready = false;  // An earlier wait may still wake the call.
      std::atomic<bool> is_skipped = false;
    };
    const auto outcome = std::make_shared<Outcome>();
    Suspend(
        [outcome](UnaryCall& call) {
          return outcome->is_ready ? outcome->then(call) : absl::OkStatus();
        },
        [this, outcome, if_left] {
          outcome->is_skipped = if_left == IfClientLeft::kSkip && over();
        });
    absl::Status accepted =
        executor.Execute([&api = api(), outcome, wake = Waker(), work = std::move(work)] {
          if (outcome->is_skipped) return;
          outcome->then = work(api);
          outcome->is_ready = true;
          wake();
        });
    if (accepted.ok()) return accepted;
    return Refuse(Reason::kPendingLimit, "too many such calls are waiting: ", accepted.message());
  }

 private:
  void Begin() override {
    if (size_ == Size::kSmall || !transport().receives_into_memory()) return transport().Receive();
    const auto receive = [this, weak = weak_from_this()](ReceiveLimiter::Permit permit) {
      if (weak.expired() || over()) return false;
      permit_ = permit;
      transport().Receive();
      return true;
    };
    loop().receive_limiter().Acquire(api().limits(), receive);
  }

  void OnReceived(bool ok) override {
    if (permit_) loop().receive_limiter().Release(*permit_);
    if (over()) return;
    const absl::Status status = ok ? body_(*this) : absl::CancelledError("no request came");
    if (!status.ok()) Finish(status);
  }

  void OnSent(bool /*ok*/) override { charge_ = {}; }
  void Resume() override {
    if (expired() && on_leave_) on_leave_();
    Action on_wake = std::exchange(on_wake_, nullptr);  // It may call `Suspend`.
    if (const absl::Status status = on_wake(*this); !status.ok()) Finish(status);
    if (!on_wake_ && !over()) on_wake_ = std::move(on_wake);
  }

  void OnOver(bool aborted) override {
    if (aborted && on_leave_) on_leave_();
    Suspend(nullptr);
    api().clock.Cancel(timer_);
  }

  const Body body_;
  const Size size_;
  std::optional<ReceiveLimiter::Permit> permit_;
  Action on_wake_;
  std::function<void()> on_leave_;
  Deadline time_limit_ = kNever;
  ServiceClock::TimerId timer_;
  Budget::Charge charge_;
};

}  // namespace threadmill::service
