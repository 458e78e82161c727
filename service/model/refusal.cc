#include "service/model/refusal.h"

#include <array>
#include <utility>

#include "absl/strings/cord.h"
#include "service/base/text.h"
#include "service/base/units.h"

namespace threadmill::service {
namespace {

constexpr const char* kReasonKey = "threadmill-reason";
constexpr const char* kFieldKey = "threadmill-field";
constexpr const char* kTooLargeKey = "threadmill-too-large";
constexpr const char* kTaskKey = "threadmill-task";
constexpr const char* kUnsafeKey = "threadmill-unsafe";

// In the order of `Reason`.
constexpr std::array<std::pair<absl::StatusCode, const char*>, 20> kReasons = {{
    {absl::StatusCode::kInvalidArgument, "INVALID_REQUEST"},
    {absl::StatusCode::kResourceExhausted, "POOL_FULL"},
    {absl::StatusCode::kResourceExhausted, "PENDING_LIMIT"},
    {absl::StatusCode::kResourceExhausted, "KEY_FULL"},
    {absl::StatusCode::kResourceExhausted, "QUEUE_DELAY"},
    {absl::StatusCode::kUnavailable, "POOL_SHUT_DOWN"},
    {absl::StatusCode::kNotFound, "UNKNOWN_HANDLER"},
    {absl::StatusCode::kNotFound, "UNKNOWN_POOL"},
    {absl::StatusCode::kNotFound, "UNKNOWN_SCHEDULE"},
    {absl::StatusCode::kNotFound, "UNKNOWN_TASK"},
    {absl::StatusCode::kAlreadyExists, "REQUEST_ID_REUSED"},
    {absl::StatusCode::kUnavailable, "STORE_UNAVAILABLE"},
    {absl::StatusCode::kFailedPrecondition, "ROLLOUT_FAILED"},
    {absl::StatusCode::kFailedPrecondition, "ROLLOUT_IN_PROGRESS"},
    {absl::StatusCode::kUnauthenticated, "BAD_TOKEN"},
    {absl::StatusCode::kPermissionDenied, "READ_ONLY"},
    {absl::StatusCode::kPermissionDenied, "NOT_ADMIN"},
    {absl::StatusCode::kPermissionDenied, "WRONG_TOKEN_KIND"},
    {absl::StatusCode::kNotFound, "UNKNOWN_APP"},
    {absl::StatusCode::kResourceExhausted, "WORKER_LIMIT"},
}};
static_assert(kReasons.size() == static_cast<std::size_t>(Reason::kWorkerLimit) + 1);

// Empty if it has none.
std::string NoteOf(const absl::Status& refusal, const char* key) {
  return std::string(refusal.GetPayload(key).value_or(absl::Cord()));
}

absl::Status WithNote(absl::Status refusal, const char* key, absl::string_view note = "") {
  refusal.SetPayload(key, absl::Cord(note));
  return refusal;
}

}  // namespace

const char* NameOf(Reason reason) { return kReasons.at(static_cast<std::size_t>(reason)).second; }

std::optional<Reason> ReasonNamed(const std::string& name) {
  for (std::size_t i = 0; i < kReasons.size(); ++i) {
    if (kReasons.at(i).second == name) return static_cast<Reason>(i);
  }
  return std::nullopt;
}

absl::Status Refusal(Reason reason, const std::string& message) {
  return WithReason({kReasons.at(static_cast<std::size_t>(reason)).first, message}, reason);
}

Reason ReasonOf(const absl::Status& refusal) {
  return ReasonNamed(NoteOf(refusal, kReasonKey)).value_or(Reason::kInvalidRequest);
}

absl::Status WithReason(absl::Status refusal, Reason reason) {
  return WithNote(std::move(refusal), kReasonKey, NameOf(reason));
}

std::string FieldOf(const absl::Status& refusal) { return NoteOf(refusal, kFieldKey); }

absl::Status InvalidField(const char* field, const std::string& what) {
  return WithNote(absl::InvalidArgumentError(absl::StrCat(field, " ", what)), kFieldKey, field);
}

absl::Status PayloadTooLarge(const std::string& what) {
  return WithNote(InvalidPayload(what), kTooLargeKey);
}

bool IsTooLarge(const absl::Status& refusal) {
  return refusal.GetPayload(kTooLargeKey).has_value();
}

std::string TaskIdOf(const absl::Status& refusal) { return NoteOf(refusal, kTaskKey); }

absl::Status WithTaskId(absl::Status refusal, const std::string& id) {
  return WithNote(std::move(refusal), kTaskKey, id);
}

bool IsUnsafeToRepeat(const absl::Status& refusal) {
  return refusal.GetPayload(kUnsafeKey).has_value();
}

absl::Status UnsafeToRepeat(absl::Status refusal) {
  return WithNote(std::move(refusal), kUnsafeKey);
}

absl::Status PoolShutDown(const std::string& pool) {
  return Refuse(Reason::kPoolShutDown, "pool \"", pool, "\" is shut down");
}

absl::Status KeyFull(const std::string& pool, const std::string& key, std::int64_t max_queued) {
  return Refuse(Reason::kKeyFull, "key ", Quoted(key), " has per_key.max_queued, ", max_queued,
                ", tasks queued in pool \"", pool, "\"");
}

absl::Status ShareFull(const std::string& client, const std::string& limit, std::int64_t share) {
  return Refuse(Reason::kKeyFull, "client ", client, " has no room in its share of ", limit, ", ",
                share);
}

absl::Status QueueShareFull(const std::string& pool, const std::string& client,
                            std::int64_t share) {
  return ShareFull(client, "the queue_capacity of pool " + Quoted(pool), share);
}

absl::Status QueueDelay(const std::string& pool, Duration max_queue_delay) {
  return Refuse(Reason::kQueueDelay, "a task would wait in pool \"", pool,
                "\" for longer than max_queue_delay, ", FormatDuration(max_queue_delay));
}

absl::Status RequestNotKept() {
  return Refuse(Reason::kInvalidRequest,
                "the task's request was not kept: it was past retention.size");
}

absl::Status RequestIdReused(const std::string& request_id, const std::string& task_id) {
  return Refuse(Reason::kRequestIdReused, "request_id ", Quoted(request_id),
                " belongs to a different request, task ", task_id);
}

}  // namespace threadmill::service
