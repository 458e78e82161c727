#include "service/tasks/refusal.h"

#include <array>
#include <utility>

#include "absl/strings/cord.h"
#include "service/base/text.h"

namespace threadmill::service {
namespace {

constexpr const char* kPayloadKey = "threadmill-reason";

// In the order of `Reason`.
constexpr std::array<std::pair<absl::StatusCode, const char*>, 10> kReasons = {{
    {absl::StatusCode::kResourceExhausted, "POOL_FULL"},
    {absl::StatusCode::kResourceExhausted, "PENDING_LIMIT"},
    {absl::StatusCode::kUnavailable, "POOL_SHUT_DOWN"},
    {absl::StatusCode::kNotFound, "UNKNOWN_HANDLER"},
    {absl::StatusCode::kNotFound, "UNKNOWN_POOL"},
    {absl::StatusCode::kNotFound, "UNKNOWN_TASK"},
    {absl::StatusCode::kAlreadyExists, "REQUEST_ID_REUSED"},
    {absl::StatusCode::kUnavailable, "STORE_UNAVAILABLE"},
    {absl::StatusCode::kUnauthenticated, "BAD_TOKEN"},
    {absl::StatusCode::kPermissionDenied, "NOT_ADMIN"},
}};

}  // namespace

absl::Status Refusal(Reason reason, const std::string& message) {
  const auto& [code, name] = kReasons.at(static_cast<std::size_t>(reason));
  absl::Status status(code, message);
  status.SetPayload(kPayloadKey, absl::Cord(name));
  return status;
}

absl::Status RequestIdReused(const std::string& request_id, const std::string& task_id) {
  return Refuse(Reason::kRequestIdReused, "request_id ", Quoted(request_id),
                " belongs to a different request, task ", task_id);
}

std::string ReasonOf(const absl::Status& refusal) {
  return std::string(refusal.GetPayload(kPayloadKey).value_or(absl::Cord("INVALID_REQUEST")));
}

}  // namespace threadmill::service
