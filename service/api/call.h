// What all calls have in common: how they begin, wait and end.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "service/api/access.h"
#include "service/api/api.h"
#include "service/api/scope.h"
#include "service/api/transport.h"

namespace threadmill::service {

struct CallContext {
  Api& api;
  EventLoop& loop;
  Transport& transport;
};

class Call : public std::enable_shared_from_this<Call> {
 public:
  explicit Call(const CallContext& context) : context_(context) { ++api().calls_in_flight; }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  virtual ~Call() { --api().calls_in_flight; }

  // The transport calls these four. `authorization` is the value of that header, or empty, and
  // lasts as long as the call.
  void Start(Access access, std::string_view authorization, std::string_view traceparent = {});
  // `ok` is false if the client has no more to send.
  virtual void OnReceived(bool ok) = 0;
  virtual void OnSent(bool ok) = 0;
  // The client left, or its deadline passed.
  void Abort();

  Api& api() const { return context_.api; }
  EventLoop& loop() const { return context_.loop; }
  // The only way from an operation to tasks. Work on another thread takes a copy.
  const Scope& scope() const { return scope_; }
  // Gives a new task its place in the caller's trace, or in a new one.
  void Trace(Request& request) const;
  bool MayCall(Access access) const;
  // A function with which any thread can have `Resume` called, unless the call is over by then.
  std::function<void()> Waker();
  // Has each of `events` do the same, from now on.
  void WakeOn(std::vector<Event> events) {
    subscription_.emplace(api().events, std::move(events), Waker());
  }

 protected:
  virtual void Begin() = 0;
  virtual void Resume() = 0;
  // `aborted` is false if the call ended itself.
  virtual void OnOver(bool /*aborted*/) {}

  // For a stream, which a reload may have taken the right to go on from.
  absl::Status CheckAccess();

  absl::Status Decode(google::protobuf::Message& request) const;
  absl::StatusOr<std::string_view> ReceivedBytes() const;
  void Finish(const absl::Status& status);
  // These two first take out of the message what the caller may not see.
  void Send(google::protobuf::Message& message);
  void SendAndFinish(google::protobuf::Message& reply);

  bool over() const { return over_; }
  Transport& transport() const { return context_.transport; }

 private:
  absl::Status Identify();
  std::int64_t largest_message() const;

  const CallContext context_;
  Scope scope_{context_.api.pools, nullptr};
  Access access_ = Access::kAdmin;
  std::string_view authorization_;
  std::optional<TraceContext> caller_;
  bool over_ = false;
  std::optional<EventBus::Subscription> subscription_;
};

// The largest request of a call that needs no token.
inline constexpr std::int64_t kLargestOpenRequest = 4 * kMiB;

// The refusal of bytes that do not parse as `request`.
absl::Status Garbled(const google::protobuf::Message& request);

// How long a client should wait before it repeats a call that got `refusal`, if it is to be told.
// A client obeys that in place of its own back-off, so the growth and jitter come from here.
// A negative wait means never.
std::optional<Duration> RetryAfter(const absl::Status& refusal, int earlier_attempts);

}  // namespace threadmill::service
