// Why an attempt or a task did not succeed.
#pragma once

#include <cstdint>
#include <string>

#include "threadmill/duration.h"

namespace threadmill::service {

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
  kOther,  // One that a later version stored.
};

struct Failure {
  static Failure FromStored(std::string reason_name, std::string message, int code);
  // Such as EXIT_CODE.
  std::string ReasonName() const;

  FailureReason reason = FailureReason::kInternal;
  std::string message = {};  // Any bytes.
  int code = 0;  // The exit code, signal number or HTTP status that the reason speaks of.
  bool retryable = true;
  std::string other_reason = {};  // The name, for `kOther`.
};

Failure Cancelled(const char* why = "it was cancelled");
Failure RanTooLong(Duration limit);
Failure WaitedTooLong(Duration limit);

}  // namespace threadmill::service
