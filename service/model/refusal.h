// Why a request is turned away.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "threadmill/duration.h"

namespace threadmill::service {

enum class Reason : std::uint8_t {
  kInvalidRequest,
  kPoolFull,
  kPendingLimit,
  kKeyFull,
  kQueueDelay,
  kPoolShutDown,
  kUnknownHandler,
  kUnknownPool,
  kUnknownSchedule,
  kUnknownTask,
  kRequestIdReused,
  kStoreUnavailable,
  kRolloutFailed,
  kRolloutInProgress,
  kBadToken,
  kReadOnly,
  kNotAdmin,
  kWrongTokenKind,
  kUnknownApp,
  kWorkerLimit,
};

// Such as POOL_FULL.
const char* NameOf(Reason reason);
std::optional<Reason> ReasonNamed(const std::string& name);

// A status with the reason's code, which remembers the reason.
absl::Status Refusal(Reason reason, const std::string& message);
template <typename... Parts>
absl::Status Refuse(Reason reason, const Parts&... parts) {
  return Refusal(reason, absl::StrCat(parts...));
}

// An error that was given no reason is the request's own fault: `kInvalidRequest`.
Reason ReasonOf(const absl::Status& refusal);
absl::Status WithReason(absl::Status refusal, Reason reason);

// The request's field that is at fault, or empty.
std::string FieldOf(const absl::Status& refusal);
// "<field> <what>".
absl::Status InvalidField(const char* field, const std::string& what);
template <typename... Parts>
absl::Status InvalidPayload(const Parts&... parts) {
  return InvalidField("payload", absl::StrCat(parts...));
}

// An `InvalidPayload` whose size is at fault.
absl::Status PayloadTooLarge(const std::string& what);
bool IsTooLarge(const absl::Status& refusal);

// The id of the task that the refused request became all the same, or empty.
std::string TaskIdOf(const absl::Status& refusal);
absl::Status WithTaskId(absl::Status refusal, const std::string& id);

// Whether the refused request is or may be a task, so that sending it again could make a second.
bool IsUnsafeToRepeat(const absl::Status& refusal);
absl::Status UnsafeToRepeat(absl::Status refusal);

absl::Status PoolShutDown(const std::string& pool);
absl::Status KeyFull(const std::string& pool, const std::string& key, std::int64_t max_queued);
// A named client has used its share of `limit`. The reason is KEY_FULL, since its name is its key.
absl::Status ShareFull(const std::string& client, const std::string& limit, std::int64_t share);
absl::Status QueueShareFull(const std::string& pool, const std::string& client, std::int64_t share);
absl::Status QueueDelay(const std::string& pool, Duration max_queue_delay);
absl::Status RequestNotKept();
absl::Status RequestIdReused(const std::string& request_id, const std::string& task_id);

}  // namespace threadmill::service
