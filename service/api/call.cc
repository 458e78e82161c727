#include "service/api/call.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "service/base/backoff.h"
#include "service/model/refusal.h"
#include "service/remote/messages.h"

namespace threadmill::service {
namespace {

// Empty if there is none.
absl::string_view BearerToken(absl::string_view value) {
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(value, kScheme)) return {};
  return absl::StripAsciiWhitespace(value.substr(kScheme.size()));
}

}  // namespace

absl::Status Authorize(Access needed, std::string_view authorization, const AuthConfig& auth) {
  const bool admins_only = needed == Access::kAdmin && !auth.admins.empty();
  const bool workers_only = needed == Access::kWorker && auth.has_tokens();
  if (needed == Access::kAnyone || (auth.clients.empty() && !admins_only && !workers_only))
    return absl::OkStatus();
  const absl::string_view token = BearerToken({authorization.data(), authorization.size()});
  if (token.empty()) {
    return Refuse(Reason::kBadToken, "this call needs ",
                  admins_only    ? "the admin"
                  : workers_only ? "a worker"
                                 : "a",
                  " token; send it as `authorization: Bearer TOKEN`, or with --token-file");
  }
  const std::string digest = Sha256({token.data(), token.size()});
  const bool is_admin = auth.admins.Contains(digest);
  const bool is_viewer = auth.viewers.Contains(digest);
  const bool is_worker = auth.workers.Contains(digest);
  if (!is_admin && !is_viewer && !is_worker && !auth.clients.Contains(digest))
    return Refuse(Reason::kBadToken, "the token is not one that this server accepts");
  if (is_worker != workers_only) {
    return Refuse(Reason::kWrongTokenKind, is_worker
                                               ? "a worker token can do nothing but work"
                                               : "only a token of auth.worker_token_file can work");
  }
  if (is_admin || is_worker) return absl::OkStatus();
  if (admins_only) return Refuse(Reason::kNotAdmin, "this call needs the admin token");
  if (is_viewer && needed > Access::kViewer)
    return Refuse(Reason::kReadOnly, "this token may only read");
  return absl::OkStatus();
}

void Call::Start(Access access, std::string_view authorization, std::string_view traceparent) {
  caller_ = TraceContext::Parse(traceparent);
  access_ = access;
  authorization_ = authorization;
  const absl::Status allowed = CheckAccess();
  allowed.ok() ? Begin() : Finish(allowed);
}

absl::Status Call::CheckAccess() const {
  return Authorize(access_, authorization_, api().pools.snapshot()->config.auth);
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
  transport().Finish(status);
  OnOver(/*aborted=*/false);
}

void Call::SendAndFinish(const google::protobuf::Message& reply) {
  over_ = true;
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
