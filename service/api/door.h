// What a door, such as gRPC, gives the operations. It translates, and decides nothing.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "absl/status/status.h"
#include "google/protobuf/message.h"
#include "service/api/receive_limiter.h"

namespace threadmill::service {

// One thread of a door. A call is only touched on its loop, so calls need no locks.
class EventLoop : public std::enable_shared_from_this<EventLoop> {
 public:
  explicit EventLoop(ServiceClock& clock) : receive_limiter_(clock, *this) {}
  virtual ~EventLoop() = default;

  // Has the loop call `work` soon, unless the loop has stopped. Any thread may.
  virtual void Post(std::function<void()> work) = 0;
  // Has the loop call `work` once no event is ready, so that the like work of calls that came
  // together is done together. For the loop's own thread.
  virtual void Defer(std::function<void()> work) = 0;

  ReceiveLimiter& receive_limiter() { return receive_limiter_; }

 private:
  ReceiveLimiter receive_limiter_;
};

// The messages of one call. It owns its `Call`, and keeps it until gone or finished.
class Transport {
 public:
  virtual ~Transport() = default;

  // Asks for the next message. `Call::OnReceived` always follows, and never inside this.
  virtual void Receive() = 0;
  // Whether a message that has only partly arrived is held in memory, however large it is.
  virtual bool receives_into_memory() const { return true; }
  // Use one of these on the message received. The bytes are binary, and last until `Receive`.
  // A compressed message may come to `limit` bytes.
  virtual absl::Status Decode(google::protobuf::Message& message, std::int64_t limit) = 0;
  virtual absl::StatusOr<std::string_view> Bytes(std::int64_t limit) = 0;

  // Tells the client, ahead of any message, that its request has become this task. No client
  // repeats a call after that, even if the connection breaks.
  virtual void Acknowledge(const std::string& task_id) = 0;

  // `Call::OnSent` follows each of these two. Send one message at a time.
  virtual void Send(const google::protobuf::Message& message) = 0;
  virtual void SendAndFinish(const google::protobuf::Message& message) = 0;
  virtual void Finish(const absl::Status& status) = 0;
};

}  // namespace threadmill::service
