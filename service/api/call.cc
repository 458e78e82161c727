#include "service/api/call.h"

#include <algorithm>
#include <utility>

#include "service/base/backoff.h"
#include "service/model/refusal.h"
#include "service/remote/messages.h"

namespace threadmill::service {

void Call::Start(Access access, std::string_view authorization, std::string_view traceparent) {
  caller_ = TraceContext::Parse(traceparent);
  access_ = access;
  authorization_ = authorization;
  const absl::Status allowed = Identify();
  allowed.ok() ? Begin() : Finish(allowed);
}

absl::Status Call::Identify() {
  ASSIGN_OR_RETURN(const ClientRef client,
                   Authorize(access_, authorization_, api().pools.snapshot()->config.auth));
  scope_ = Scope(api().pools, client);
  if (!client) return absl::OkStatus();
  ClientPermits::Permit permit = api().connections.Take(client->name, client->max_connections);
  const bool has_permit = permit != nullptr;
  transport().Keep(std::move(permit));
  if (has_permit) return absl::OkStatus();
  return Refuse(Reason::kKeyFull, "client ", client->name, " has max_connections, ",
                client->max_connections, ", open gRPC calls and HTTP connections");
}

absl::Status Call::CheckAccess() {
  ASSIGN_OR_RETURN(const ClientRef client,
                   Authorize(access_, authorization_, api().pools.snapshot()->config.auth));
  Scope current(api().pools, client);
  if (current.client() != scope_.client())
    return Refuse(Reason::kBadToken, "the token is no longer that of the same caller");
  scope_ = std::move(current);
  return absl::OkStatus();
}

bool Call::MayCall(Access access) const {
  return Authorize(access, authorization_, api().pools.snapshot()->config.auth).ok();
}

void Call::Trace(Request& request) const {
  Tracer* const tracer = api().tracer;
  request.SetTrace(tracer != nullptr
                       ? tracer->ParentFor(caller_, request.handler, api().clock.WallTime())
                       : caller_);
}

void Call::Abort() {
  if (!std::exchange(over_, true)) OnOver(/*aborted=*/true);
}

std::function<void()> Call::Waker() {
  return [weak = weak_from_this(), loop = loop().shared_from_this()] {
    loop->Post([weak] {
      if (const std::shared_ptr<Call> call = weak.lock(); call && !call->over_) call->Resume();
    });
  };
}

absl::Status Call::Decode(google::protobuf::Message& request) const {
  return transport().Decode(request, largest_message());
}

absl::StatusOr<std::string_view> Call::ReceivedBytes() const {
  return transport().Bytes(largest_message());
}

std::int64_t Call::largest_message() const {
  if (access_ == Access::kAnyone) return kLargestOpenRequest;
  if (access_ == Access::kWorker) return kLargestWorkerMessage;
  const Limits limits = api().limits();
  return limits.pending_size + limits.payload_size + kLargestOpenRequest;
}

void Call::Finish(const absl::Status& status) {
  over_ = true;
  transport().Finish(scope_.Conceal(status));
  OnOver(/*aborted=*/false);
}

void Call::Send(google::protobuf::Message& message) {
  scope_.Conceal(message);
  transport().Send(message);
}

void Call::SendAndFinish(google::protobuf::Message& reply) {
  over_ = true;
  scope_.Conceal(reply);
  transport().SendAndFinish(reply);
  OnOver(/*aborted=*/false);
}

absl::Status Garbled(const google::protobuf::Message& request) {
  return Invalid("the request is not a valid ", std::string(request.GetTypeName()),
                 "; its string fields must be UTF-8");
}

std::optional<Duration> RetryAfter(const absl::Status& refusal, int earlier_attempts) {
  if (IsUnsafeToRepeat(refusal)) return std::chrono::milliseconds(-1);
  if (!absl::IsResourceExhausted(refusal)) return std::nullopt;
  return Backoff(std::chrono::milliseconds(250), std::chrono::seconds(4),
                 std::clamp(earlier_attempts, 0, 8) + 1);
}

}  // namespace threadmill::service
