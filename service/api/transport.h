// What the gRPC API and the HTTP API each give the operations. They translate, and decide nothing.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "google/protobuf/message.h"
#include "service/api/client_permits.h"
#include "service/api/receive_limiter.h"

namespace threadmill::service {

// One thread of a server. A call is only touched on its loop, so calls need no locks.
class EventLoop : public std::enable_shared_from_this<EventLoop> {
 public:
  explicit EventLoop(ServiceClock& clock) : clock_(clock) {}
  virtual ~EventLoop() = default;

  // Has the loop call `work` soon, unless the loop has stopped. Any thread may.
  virtual void Post(std::function<void()> work) = 0;
  // Has the loop call `work` once no event is ready, so that the like work of calls that came
  // together is done together. For the loop's own thread.
  virtual void Defer(std::function<void()> work) = 0;

  // Each named client has its own, so that its stalled requests hold up no other's.
  ReceiveLimiter& receive_limiter(const std::string& client = {}) {
    return receive_limiters_.try_emplace(client, clock_, *this).first->second;
  }

 private:
  ServiceClock& clock_;
  std::map<std::string, ReceiveLimiter> receive_limiters_;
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

  // Holds a named client's permit for as long as the call, or its connection, stays open. Null
  // means that there is none to be had, and that the call is about to be refused.
  virtual void Keep(ClientPermits::Permit permit) { permit_ = std::move(permit); }

 private:
  // Only `Call` sends, so that nothing is sent past its `Scope`.
  friend class Call;

  // `Call::OnSent` follows each of these two. Send one message at a time.
  virtual void Send(const google::protobuf::Message& message) = 0;
  virtual void SendAndFinish(const google::protobuf::Message& message) = 0;
  virtual void Finish(const absl::Status& status) = 0;

  ClientPermits::Permit permit_;
};

}  // namespace threadmill::service
