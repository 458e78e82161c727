#include "service/api/call.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "service/base/backoff.h"
#include "service/model/refusal.h"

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
  if (needed == Access::kAnyone || (auth.clients.empty() && !admins_only)) return absl::OkStatus();
  const absl::string_view token = BearerToken({authorization.data(), authorization.size()});
  if (token.empty()) {
    return Refuse(Reason::kBadToken, "this call needs ", admins_only ? "the admin" : "a",
                  " token; send it as `authorization: Bearer TOKEN`, or with --token-file");
  }
  const std::string digest = Sha256({token.data(), token.size()});
  if (auth.admins.Contains(digest)) return absl::OkStatus();
  const bool is_viewer = auth.viewers.Contains(digest);
  if (!is_viewer && !auth.clients.Contains(digest)) {
    return Refuse(Reason::kBadToken, "the token is not one that this server accepts");
  }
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
