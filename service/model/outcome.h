// Where a task stands, and why it did not succeed.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "threadmill/duration.h"

namespace threadmill::service {

// The journal stores these numbers, so they never change.
enum class TaskState : std::uint8_t {
  kScheduled = 1,
  kQueued,
  kRunning,
  kSucceeded,
  kFailed,
  kTimedOut,
  kCancelled,
  kExpired,
  kDiscarded,
  kReturned,
  kRefused,  // It never became a task. Its caller sees a failed call.
};

inline constexpr TaskState kFirstFinalState = TaskState::kSucceeded;
constexpr bool IsFinal(TaskState state) { return state >= kFirstFinalState; }

// The states of an accepted task, with the names that metrics and SQL use.
inline constexpr std::array<std::pair<TaskState, const char*>, 10> kTaskStates = {{
    {TaskState::kScheduled, "scheduled"},
    {TaskState::kQueued, "queued"},
    {TaskState::kRunning, "running"},
    {TaskState::kSucceeded, "succeeded"},
    {TaskState::kFailed, "failed"},
    {TaskState::kTimedOut, "timed_out"},
    {TaskState::kCancelled, "cancelled"},
    {TaskState::kExpired, "expired"},
    {TaskState::kDiscarded, "discarded"},
    {TaskState::kReturned, "returned"},
}};
inline constexpr auto kOutcomes = std::span(kTaskStates).subspan<3>();  // The final ones.

const char* NameOf(TaskState state);

// Clients and the database see their names, which never change.
enum class FailureReason : std::uint8_t {
  kExitCode,
  kSignal,
  kStartFailed,
  kOutputTooLarge,
  kOutputMissing,
  kWorkerError,
  kWorkerDied,
  kWorkerProtocol,
  kHttpStatus,
  kHttpError,
  kInternal,
  kTimeout,
  kQueueTimeout,
  kCancelled,
  kShutdown,
  kPoolFull,
  kLeaseLost,
  kOutputIncomplete,
  kInterrupted,
  kInvalidInput,
  kInvalidFork,
  kChildFailed,
  kOther,  // One that a later version stored.
};

// Those with which an attempt can end, unless it is cancelled or shut down.
inline constexpr std::array kAttemptFailures = {
    FailureReason::kExitCode,       FailureReason::kSignal,        FailureReason::kStartFailed,
    FailureReason::kOutputTooLarge, FailureReason::kOutputMissing, FailureReason::kOutputIncomplete,
    FailureReason::kWorkerError,    FailureReason::kWorkerDied,    FailureReason::kWorkerProtocol,
    FailureReason::kHttpStatus,     FailureReason::kHttpError,     FailureReason::kInternal,
    FailureReason::kTimeout,        FailureReason::kLeaseLost,     FailureReason::kInterrupted,
    FailureReason::kInvalidInput,   FailureReason::kInvalidFork};

struct Failure {
  static Failure FromStored(std::string reason_name, std::string message, int code);
  // Such as EXIT_CODE.
  std::string ReasonName() const;

  FailureReason reason = FailureReason::kInternal;
  std::string message = {};  // Any bytes.
  int code = 0;  // The exit code, signal number or HTTP status that the reason speaks of.
  bool retryable = true;
  Duration retry_after = {};      // What the backend or worker asked for, or 0.
  std::string other_reason = {};  // The name, for `kOther`.
};

// An attempt that has ended.
struct AttemptRecord {
  int number = 0;  // From 1, among all of its task's, also those that do not count.
  absl::Time start_time;
  absl::Time end_time;
  std::string instance;
  std::optional<Failure> failure;
};

inline constexpr std::size_t kMostAttemptRecords = 16;
// Oldest first. It is null if no attempt has ended, or if the task ended with its first.
using AttemptHistory = std::shared_ptr<const std::vector<AttemptRecord>>;

Failure InvalidFork(std::string why);
Failure Cancelled(const char* why = "it was cancelled");
Failure RanTooLong(Duration limit);
Failure WaitedTooLong(Duration limit);

}  // namespace threadmill::service
