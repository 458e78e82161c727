#include "service/remote/messages.h"

#include <algorithm>
#include <array>
#include <set>

#include "absl/strings/escaping.h"
#include "service/base/text.h"

namespace threadmill::service {
namespace {

constexpr std::size_t kLongestShownText = 128;
constexpr std::size_t kShortestWorkerId = 16;
constexpr std::size_t kLongestWorkerId = 64;
constexpr int kMostHeldAttempts = 2 * kMostWorkerSlots;

// The other reasons are the server's to give.
constexpr std::array kWorkersReasons = {
    FailureReason::kInvalidInput,   FailureReason::kWorkerDied,    FailureReason::kWorkerProtocol,
    FailureReason::kStartFailed,    FailureReason::kExitCode,      FailureReason::kSignal,
    FailureReason::kOutputTooLarge, FailureReason::kOutputMissing, FailureReason::kOutputIncomplete,
    FailureReason::kInvalidFork};

}  // namespace

absl::Status CheckSlots(const v1::Slots& slots) {
  if (slots.count() < 0 || slots.count() > kMostWorkerSlots)
    return Invalid("slots.count is ", slots.count(), "; it must be from 0 to ", kMostWorkerSlots);
  return slots.prefetch() < 0 ? Invalid("slots.prefetch is negative") : absl::OkStatus();
}

absl::Status CheckHello(const v1::Hello& hello) {
  if (hello.worker_id().size() < kShortestWorkerId || hello.worker_id().size() > kLongestWorkerId)
    return Invalid("worker_id must be ", kShortestWorkerId, " to ", kLongestWorkerId, " bytes");
  if (hello.connection_number() < 1) return Invalid("connection_number must be at least 1");
  if (std::ssize(hello.declaration()) > kMiB) return Invalid("declaration is past 1 MiB");
  if (hello.attempts_size() > kMostHeldAttempts)
    return Invalid("attempts has more than ", kMostHeldAttempts);
  std::set<std::uint64_t> handles;
  for (const v1::HeldAttempt& attempt : hello.attempts()) {
    if (attempt.handle() >> 63 != 0 || !handles.insert(attempt.handle()).second)
      return Invalid("attempts has a handle twice, or one that no server gave");
  }
  return CheckSlots(hello.slots());
}

std::string ShownText(const std::string& text) {
  return Shortened(Printable(text), kLongestShownText);
}

std::string WorkerNameOf(const v1::Hello& hello) {
  constexpr std::size_t kDigestBytes = 8;
  return absl::StrCat(ShownText(hello.host()), "/",
                      absl::BytesToHexString(Sha256(hello.worker_id()).substr(0, kDigestBytes)));
}

void ToWire(const Attempt& attempt, v1::Assignment& assignment) {
  assignment.set_task_id(attempt.task_id);
  assignment.set_handler(std::string(attempt.handler));
  for (const auto& [name, value] : attempt.params)
    (*assignment.mutable_params())[name] = AsUtf8(value);
  assignment.set_attempt(attempt.count);
  assignment.set_max_attempts(attempt.max_attempts);
  if (!attempt.key.empty()) assignment.set_key(AsUtf8(attempt.key));
  if (!attempt.client.empty()) assignment.set_client(std::string(attempt.client));
  if (!attempt.content_type.empty()) assignment.set_content_type(AsUtf8(attempt.content_type));
  if (!attempt.traceparent.empty()) assignment.set_traceparent(std::string(attempt.traceparent));
  assignment.set_kill_grace_microseconds(attempt.kill_grace / std::chrono::microseconds(1));
  assignment.set_output_limit(attempt.spool != nullptr ? attempt.limits.stream_size
                                                       : attempt.limits.output_size);
  assignment.set_results_size(attempt.results_size);
  assignment.set_log_offset(attempt.output.extent().log_end);
}

Failure FromWire(const v1::AttemptError& error) {
  const v1::Failure& given = error.failure();
  const FailureReason reason = Failure::FromStored(given.reason(), "", 0).reason;
  Failure failure = {.reason = std::ranges::count(kWorkersReasons, reason) > 0
                                   ? reason
                                   : FailureReason::kWorkerError,
                     .message = Shortened(given.message()),
                     .code = given.code(),
                     .retryable = !error.permanent() && reason != FailureReason::kInvalidInput};
  if (error.has_retry_after()) {
    failure.retry_after = RetryDelayOf(absl::Seconds(error.retry_after().seconds()) +
                                       absl::Nanoseconds(error.retry_after().nanos()));
  }
  return failure;
}

}  // namespace threadmill::service
