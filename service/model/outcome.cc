#include "service/model/outcome.h"

#include <algorithm>

#include "service/base/units.h"

namespace threadmill::service {
namespace {

// In the order of `FailureReason`.
constexpr std::array kFailureNames = {
    "EXIT_CODE",    "SIGNAL",      "START_FAILED",      "OUTPUT_TOO_LARGE", "OUTPUT_MISSING",
    "WORKER_ERROR", "WORKER_DIED", "WORKER_PROTOCOL",   "HTTP_STATUS",      "HTTP_ERROR",
    "INTERNAL",     "TIMEOUT",     "QUEUE_TIMEOUT",     "CANCELLED",        "SHUTDOWN",
    "POOL_FULL",    "LEASE_LOST",  "OUTPUT_INCOMPLETE", "INTERRUPTED",      "INVALID_INPUT",
    "INVALID_FORK", "CHILD_FAILED"};
static_assert(kFailureNames.size() == static_cast<std::size_t>(FailureReason::kOther));

}  // namespace

const char* NameOf(TaskState state) {
  return kTaskStates.at(static_cast<std::size_t>(state) - 1).second;
}

Failure Failure::FromStored(std::string reason_name, std::string message, int code) {
  const auto index = std::ranges::find(kFailureNames, reason_name) - kFailureNames.begin();
  Failure failure = {static_cast<FailureReason>(index), std::move(message), code};
  if (failure.reason == FailureReason::kOther) failure.other_reason = std::move(reason_name);
  return failure;
}

std::string Failure::ReasonName() const {
  if (reason == FailureReason::kOther) return other_reason;
  return kFailureNames.at(static_cast<std::size_t>(reason));
}

Failure InvalidFork(std::string why) {
  return {.reason = FailureReason::kInvalidFork, .message = std::move(why), .retryable = false};
}

Failure Cancelled(const char* why) { return {FailureReason::kCancelled, why}; }

Failure RanTooLong(Duration limit) {
  return {FailureReason::kTimeout, "it ran for more than " + FormatDuration(limit)};
}

Failure WaitedTooLong(Duration limit) {
  return {FailureReason::kQueueTimeout, "it did not start within " + FormatDuration(limit)};
}

}  // namespace threadmill::service
