// What the responders share that follow a task, through Run or WatchTask.
#pragma once

#include <memory>
#include <utility>

#include "service/http/call_responder.h"

namespace threadmill::service {

// It gives the call its first message and, for Run, the body as the rest of the payload.
class FollowingResponder : public CallResponder {
 public:
  FollowingResponder(Exchange& exchange, Delivery delivery, v1::RunRequest first)
      : CallResponder(exchange, *FindOperation("Run"),
                      std::make_unique<v1::RunRequest>(std::move(first))),
        delivery_(delivery),
        submits_(true) {}
  FollowingResponder(Exchange& exchange, Delivery delivery, v1::WatchTaskRequest watch)
      : CallResponder(exchange, *FindOperation("WatchTask"),
                      std::make_unique<v1::WatchTaskRequest>(std::move(watch))),
        delivery_(delivery),
        submits_(false) {}

  void OnBody(std::string piece) final {
    if (piece.empty()) return Deliver(false);
    auto message = std::make_unique<v1::RunRequest>();
    message->set_payload(std::move(piece));
    Deliver(true, std::move(message));
  }

 protected:
  // It must write to the exchange, or else have `OnSent` called soon.
  virtual void SendEvent(const v1::TaskEvent& event) = 0;

  Delivery delivery() const { return delivery_; }
  bool submits() const { return submits_; }
  FollowingCall& following_call() const { return static_cast<FollowingCall&>(call()); }

 private:
  std::shared_ptr<Call> MakeCall(const CallContext& context) final {
    return submits_ ? operations::Run(context, delivery_, exchange().request().content_length)
                    : operations::WatchTask(context, delivery_);
  }
  void SendNext(const google::protobuf::Message& message) final {
    SendEvent(submits_ ? static_cast<const v1::RunResponse&>(message).event()
                       : static_cast<const v1::WatchTaskResponse&>(message).event());
  }

  const Delivery delivery_;
  const bool submits_;
};

}  // namespace threadmill::service
