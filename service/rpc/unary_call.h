// A call with one request and one reply.
#pragma once

#include <functional>
#include <optional>
#include <utility>

#include <grpcpp/alarm.h>

#include "absl/status/status.h"
#include "service/rpc/call.h"
#include "service/tasks/budget.h"
#include "threadmill/duration.h"
#include "threadmill/executor.h"

namespace threadmill::service {

class UnaryCall final : public Call {
 public:
  // Replies, or arranges to, and returns OK; or returns the refusal.
  using Action = std::function<absl::Status()>;
  using Body = absl::Status (*)(UnaryCall&);

  // Large requests take turns to be received.
  enum class Size : std::uint8_t { kSmall, kLarge };

  UnaryCall(Backend& backend, Loop& loop, Body body, Size size)
      : Call(backend, loop), body_(body), size_(size) {}

  template <typename Message>
  absl::StatusOr<Message> Read() {
    Message message;
    if (absl::Status parsed = Parse(request_, message); !parsed.ok()) return parsed;
    return message;
  }

  // `charge` is held until the reply is sent.
  void Reply(const google::protobuf::Message& reply, Budget::Charge charge = {});

  // Has `on_wake` run whenever `Waker` is called, until it replies or refuses. `on_leave` runs if
  // the wait ends without a wake-up: the client left, or the time limit passed.
  void Suspend(Action on_wake, std::function<void()> on_leave = nullptr);
  // Wakes the call once more after `limit`, with `expired` true.
  void LimitWait(Duration limit);
  bool expired() const { return expired_; }

  // Runs `work` on `executor`, and then what it returns on the loop, if the client is still there.
  absl::Status Offload(Executor& executor, std::function<Action()> work);

 private:
  void Begin() override;
  void Resume() override;
  void OnGone() override;

  void Receive(std::optional<ReadGate::Turn> turn);
  void RefuseUnlessOk(const absl::Status& status);
  void StopWaiting();
  void CancelTimeLimit();

  const Body body_;
  const Size size_;
  grpc::ByteBuffer request_;
  Action on_wake_;
  std::function<void()> on_leave_;
  std::optional<grpc::Alarm> time_limit_;
  bool expired_ = false;
  Budget::Charge charge_;
};

}  // namespace threadmill::service
