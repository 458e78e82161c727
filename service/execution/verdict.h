// What becomes of a new task. Admission acts on this, and Stats reports it.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "service/execution/route.h"
#include "service/model/pool_settings.h"
#include "service/model/token_bucket.h"
#include "threadmill/admission.h"

namespace threadmill::service {

// What a pool's tasks, and those of one key, use of its caps and rates.
struct LimitUsage {
  Deadline now;  // On the clock that the buckets follow.
  std::int64_t running = 0;
  TokenBucket bucket = {};
  std::int64_t key_running = 0;
  TokenBucket key_bucket = {};
  std::string key = {};
};

// All that decides what becomes of a new task.
struct AdmissionState {
  const PoolConfig& config;
  // What the queue does with the task. The executor says that for a local pool, and the database
  // for a shared pool. Its status is also any refusal that comes before the queue is asked.
  Forecast queue;
  LimitUsage usage = {};
  bool is_breaker_open = false;
  bool is_probe_due = false;
  bool has_retry_after = false;
  Readiness readiness = Readiness::kReady;
  bool has_caller_thread = true;  // For `caller_runs`.
  bool is_store_failing = false;  // The database takes new tasks, but other work in it fails.
};

struct Verdict {
  enum class Kind : std::uint8_t { kStarts, kQueued, kRefused, kFails };
  enum class Cause : std::uint8_t {
    kFreeSlot,
    kCallerRuns,
    kBusy,
    kBlocked,
    kPaused,
    kRate,
    kKeyRate,
    kMaxRunning,
    kKeyMaxRunning,
    kBreaker,
    kRetryAfter,
    kNoWorker,
    kStoreFailing,
    kRefusal,
    kDiscarded,
    kBrokenWorker,
  };

  Kind kind() const;
  // Such as BUSY or POOL_FULL. Empty if the task starts.
  const char* reason() const;
  // One sentence for a person.
  std::string message() const;

  Cause cause;
  absl::Status refusal = {};  // For `kRefusal`, and for any rejection policy that is carried out.
};

Verdict Judge(const AdmissionState& state);

}  // namespace threadmill::service
