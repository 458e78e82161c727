#include "service/rpc/call.h"

#include <algorithm>
#include <string>

#include <grpcpp/impl/codegen/proto_utils.h>

#include "absl/strings/numbers.h"
#include "service/base/backoff.h"
#include "service/base/status.h"
#include "service/base/text.h"
#include "service/tasks/refusal.h"

namespace threadmill::service {
namespace {

using Codec = grpc::SerializationTraits<google::protobuf::Message>;

// A client obeys pushback in place of its own back-off, so the growth and jitter must come from
// here.
std::string PushbackMilliseconds(const grpc::ServerContext& context) {
  int earlier = 0;
  const auto header = context.client_metadata().find("grpc-previous-rpc-attempts");
  if (header != context.client_metadata().end() &&
      !absl::SimpleAtoi({header->second.data(), header->second.size()}, &earlier)) {
    earlier = 0;
  }
  const Duration wait = Backoff(std::chrono::milliseconds(250), std::chrono::seconds(4),
                                std::clamp(earlier, 0, 8) + 1);
  return std::to_string(wait / std::chrono::milliseconds(1));
}

// A client gives up at its deadline with the same signal that it cancels with. The server's copy of
// that deadline is later, by the request's time in transit and by gRPC's rounding up.
absl::StatusCode WhyGone(const grpc::ServerContext& context, Duration elapsed) {
  const Duration slack = std::chrono::milliseconds(20) + elapsed / 100;
  return context.deadline() <= std::chrono::system_clock::now() + slack
             ? absl::StatusCode::kDeadlineExceeded
             : absl::StatusCode::kCancelled;
}

}  // namespace

void Call::Listen(const Endpoint& endpoint, Backend& backend, Loop& loop) {
  const std::shared_ptr<Call> owner = endpoint.method.make_call(backend, loop);
  Call& call = *owner;
  call.metrics_ = &endpoint.metrics;
  Loop::Step* const done = call.Then([&call](bool) {
    if (call.over_) return;
    call.End(WhyGone(call.context_, Clock::now() - call.arrival_));
    call.OnGone();
  });
  call.context_.AsyncNotifyWhenDone(done);
  Loop::Step* const arrived = call.Then([&call, &endpoint, done](bool ok) {
    if (!ok) {
      delete done;  // gRPC never delivers it for a call that did not begin.
      return;
    }
    Listen(endpoint, call.backend_, call.loop_);
    call.arrival_ = Clock::now();
    call.begun_ = true;
    ++call.backend_.calls_in_flight;
    const absl::Status allowed = Authorize(endpoint.method.access, call.context_,
                                           call.backend_.tasks.control().layout()->config.auth);
    if (!allowed.ok()) return call.Finish(allowed);
    call.Begin();
  });
  endpoint.service.RequestAsyncBidiStreaming(endpoint.index, &call.context_, &call.stream_,
                                             loop.queue(), loop.queue(), arrived);
}

Call::~Call() {
  if (begun_) --backend_.calls_in_flight;
}

std::function<void()> Call::Waker() {
  return [weak = weak_from_this(), &loop = loop_] {
    loop.Post([weak] {
      if (const std::shared_ptr<Call> call = weak.lock(); call && !call->over_) call->Resume();
    });
  };
}

void Call::End(absl::StatusCode code) {
  if (!std::exchange(over_, true)) metrics_->Count(code, Clock::now() - arrival_);
}

// Before any message this sends trailers only. Headers sent first would turn off a client's
// retries.
void Call::Finish(const absl::Status& status) {
  stream_.Finish(Conclude(status), Then([](bool) {}));
}

grpc::Status Call::Conclude(const absl::Status& status) {
  End(status.code());
  if (status.ok()) return grpc::Status::OK;
  context_.AddTrailingMetadata("threadmill-reason", ReasonOf(status));
  if (absl::IsResourceExhausted(status)) {
    context_.AddTrailingMetadata("grpc-retry-pushback-ms", PushbackMilliseconds(context_));
  }
  return {static_cast<grpc::StatusCode>(status.code()), Shortened(MessageOf(status))};
}

absl::Status Parse(grpc::ByteBuffer& bytes, google::protobuf::Message& message) {
  return Codec::Deserialize(&bytes, &message).ok() ? absl::OkStatus() : Garbled(message);
}

absl::Status Garbled(const google::protobuf::Message& message) {
  return Invalid("the request is not a valid ", std::string(message.GetTypeName()),
                 "; its string fields must be UTF-8");
}

grpc::ByteBuffer Serialize(const google::protobuf::Message& message) {
  grpc::ByteBuffer bytes;
  bool owned = false;
  Codec::Serialize(message, &bytes, &owned);  // The limits keep a reply far below what could fail.
  return bytes;
}

}  // namespace threadmill::service
