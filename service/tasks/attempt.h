// The rules for one attempt, which are the same in every kind of pool.
#pragma once

#include <algorithm>
#include <exception>

#include "service/base/backoff.h"
#include "service/base/units.h"
#include "service/config/config.h"
#include "service/handlers/handler.h"
#include "service/tasks/task_state.h"

namespace threadmill::service {

inline AttemptResult RunGuarded(Handler& handler, const Attempt& attempt) {
  if (attempt.stop.stop_requested()) return Stopped();
  try {
    return handler.Run(attempt);
  } catch (const std::exception& error) {
    return Failed({.reason = "INTERNAL", .message = error.what()});
  }
}

// The shorter of two time-outs, where zero is none.
inline Duration ShorterLimit(Duration one, Duration other) {
  return one == Duration() || other == Duration() ? std::max(one, other) : std::min(one, other);
}

inline bool MayRetry(const Failure& failure, int attempts, const RetryConfig& retry) {
  if (!failure.retryable || attempts >= retry.max_attempts) return false;
  const bool has_code = failure.reason == "EXIT_CODE" || failure.reason == "HTTP_STATUS";
  return !has_code || retry.codes.empty() || std::ranges::count(retry.codes, failure.code) > 0;
}

// Where a failed attempt leaves its task. SCHEDULED is a retry, after `RetryDelay`.
inline TaskState StateAfter(const Failure& failure, int attempts, const RetryConfig& retry) {
  if (MayRetry(failure, attempts, retry)) return TaskState::kScheduled;
  return failure.reason == "TIMEOUT" ? TaskState::kTimedOut : TaskState::kFailed;
}

inline Duration RetryDelay(int attempts, const RetryConfig& retry) {
  return Backoff(retry.initial_backoff, retry.max_backoff, attempts);
}

inline Failure Cancelled(const char* why = "it was cancelled") {
  return {.reason = "CANCELLED", .message = why};
}

inline Failure RanTooLong(Duration limit) {
  return {.reason = "TIMEOUT", .message = "it ran for more than " + FormatDuration(limit)};
}

inline Failure WaitedTooLong(Duration limit) {
  return {.reason = "QUEUE_TIMEOUT", .message = "it did not start within " + FormatDuration(limit)};
}

}  // namespace threadmill::service
