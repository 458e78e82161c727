#include "service/execution/task_log.h"

#include "service/base/log.h"
#include "service/base/units.h"

namespace threadmill::service {
namespace {

LogField TraceField(const Request& request) {
  const std::optional<TraceContext> trace = request.trace();
  return trace ? LogField("trace_id", trace->TraceId()) : LogField();
}

}  // namespace

// What callers cause, by a bulk cancel or by bad input, must not hide failures. So the two kinds
// are limited apart.
void LogUnsuccessful(const std::string& id, const Request& request, TaskState state,
                     const Failure& failure) {
  static LogLimiter failures;
  static LogLimiter others;
  const bool is_due_to_caller = state == TaskState::kCancelled || state == TaskState::kReturned ||
                                failure.reason == FailureReason::kInvalidInput;
  const std::optional<std::int64_t> omitted = (is_due_to_caller ? others : failures).Admit();
  if (!omitted) return;
  Log(is_due_to_caller ? Level::kInfo : Level::kWarning, "task did not succeed",
      {{"task", id},
       {"handler", request.handler},
       TraceField(request),
       {"state", NameOf(state)},
       {"reason", failure.ReasonName()},
       {"error", Shortened(failure.message)},
       {"omitted", *omitted}});
}

void LogRetry(const std::string& id, const Request& request, const Failure& failure,
              Duration delay) {
  static LogLimiter limiter;
  const std::optional<std::int64_t> omitted = limiter.Admit();
  if (!omitted) return;
  Log(Level::kWarning, "attempt failed",
      {{"task", id},
       {"handler", request.handler},
       TraceField(request),
       {"reason", failure.ReasonName()},
       {"error", Shortened(failure.message)},
       {"retry_in", FormatDuration(std::chrono::ceil<std::chrono::milliseconds>(delay))},
       {"omitted", *omitted}});
}

void LogMissingFunction(const std::string& id, const Request& request) {
  static LogLimiter limiter;
  const std::optional<std::int64_t> omitted = limiter.Admit();
  if (!omitted) return;
  Log(Level::kWarning, "task waits for a function that its app no longer has",
      {{"task", id}, {"handler", request.handler}, TraceField(request), {"omitted", *omitted}});
}

void LogLostFollowUp(const std::string& id, const std::string& handler, const Request& request,
                     const absl::Status& cause) {
  static LogLimiter limiter;
  const std::optional<std::int64_t> omitted = limiter.Admit();
  if (!omitted) return;
  Log(Level::kError, "follow-up lost",
      {{"task", id},
       {"handler", handler},
       TraceField(request),
       {"error", MessageOf(cause)},
       {"omitted", *omitted}});
}

void LogExpiredLease(const std::string& id, const Request& request, const std::string& instance) {
  static LogLimiter limiter;
  const std::optional<std::int64_t> omitted = limiter.Admit();
  if (!omitted) return;
  Log(Level::kWarning, "lease expired",
      {{"task", id},
       {"handler", request.handler},
       TraceField(request),
       {"instance", instance},
       {"omitted", *omitted}});
}

}  // namespace threadmill::service
