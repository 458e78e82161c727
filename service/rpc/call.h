// What all calls have in common: how they begin, wait and end.
#pragma once

#include <functional>
#include <memory>
#include <utility>

#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>

#include "absl/status/status.h"
#include "google/protobuf/message.h"
#include "service/monitor/call_metrics.h"
#include "service/rpc/auth.h"
#include "service/rpc/backend.h"
#include "service/rpc/loop.h"
#include "service/rpc/raw_service.h"

namespace threadmill::service {

class Call;

struct Method {
  const char* service;
  const char* name;
  Access access;
  std::function<std::shared_ptr<Call>(Backend&, Loop&)> make_call;
};

// A method, as one server serves it.
struct Endpoint {
  const Method& method;
  RawService& service;
  int index;
  CallMetrics::Method& metrics;
};

// It lives until gRPC is done with it and no step or waker refers to it.
class Call : public std::enable_shared_from_this<Call> {
 public:
  // Accepts calls to `endpoint`, which must outlive them, one after another until the server stops.
  // Only those that its method's `access` lets in get to `Begin`.
  static void Listen(const Endpoint& endpoint, Backend& backend, Loop& loop);

  Call(Backend& backend, Loop& loop) : backend_(backend), loop_(loop) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  virtual ~Call();

  Backend& backend() { return backend_; }
  Loop& loop() { return loop_; }

  // A function with which any thread can have `Resume` called, unless the call is over by then.
  std::function<void()> Waker();

 protected:
  virtual void Begin() = 0;
  virtual void Resume() = 0;
  // The client left, or its deadline passed, before `Conclude`.
  virtual void OnGone() = 0;

  // Ends the call with no further message.
  void Finish(const absl::Status& status);

  // A tag that keeps the call alive until `step` has run.
  template <typename F>
  Loop::Step* Then(F step) {
    return Loop::Tag([self = shared_from_this(), step = std::move(step)](bool ok) { step(ok); });
  }

  // Marks the call as over, and gives the status to finish it with. A refusal gets its trailers.
  grpc::Status Conclude(const absl::Status& status);

  bool over() const { return over_; }
  Stream& stream() { return stream_; }

 private:
  // Marks the call as over and counts it, unless it is over already.
  void End(absl::StatusCode code);

  Backend& backend_;
  Loop& loop_;
  grpc::ServerContext context_;
  Stream stream_{&context_};
  CallMetrics::Method* metrics_ = nullptr;
  Deadline arrival_ = {};
  bool begun_ = false;
  bool over_ = false;
};

// Empties `bytes`.
absl::Status Parse(grpc::ByteBuffer& bytes, google::protobuf::Message& message);
// The refusal of bytes that do not parse as `message`.
absl::Status Garbled(const google::protobuf::Message& message);
grpc::ByteBuffer Serialize(const google::protobuf::Message& message);

}  // namespace threadmill::service
