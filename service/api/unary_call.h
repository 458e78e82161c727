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
  template <typename Response>
  absl::Status Reply(Response reply, Budget::Charge charge = {}) {
    charge_ = std::move(charge);
    SendAndFinish(reply);
    return absl::OkStatus();
  }

  template <typename Response>
  static Action ReplyWith(absl::StatusOr<Response> reply) {
    return [reply = std::move(reply)](UnaryCall& call) mutable {
      return reply.ok() ? call.Reply(*std::move(reply)) : reply.status();
    };
  }

  // Has `on_wake` run whenever `Waker` is called, until it replies or refuses. `on_leave` runs if
  // the wait ends without a wake-up: the client left, or the time limit passed.
  void Suspend(Action on_wake, std::function<void()> on_leave = nullptr);

  // Wakes the call once more after `limit`, with `expired` true.
  void LimitWait(Duration limit);

  bool expired() const { return time_limit_ != kNever && api().clock.Now() >= time_limit_; }

  enum class IfClientLeft : std::uint8_t { kSkip, kRun };

  // Runs `work` on `executor`, and then what it returns on the loop, if the client is still there.
  absl::Status Offload(Executor& executor, std::function<Action(Api&)> work,
                       IfClientLeft if_left = IfClientLeft::kSkip);

 private:
  void Begin() override;
  void OnReceived(bool ok) override;
  void OnSent(bool /*ok*/) override { charge_ = {}; }
  void Resume() override;
  void OnOver(bool aborted) override;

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
