#include "service/execution/verdict.h"

#include <array>
#include <optional>

#include "absl/strings/ascii.h"
#include "service/model/refusal.h"

namespace threadmill::service {
namespace {

using Cause = Verdict::Cause;
using Kind = Verdict::Kind;

struct CauseText {
  Kind kind;
  const char* reason;
  const char* message;
};

// In the order of `Cause`.
constexpr std::array<CauseText, 16> kCauses = {{
    {Kind::kStarts, "", "A slot is free."},
    {Kind::kStarts, "", "The pool is full, so the task runs on a thread outside it."},
    {Kind::kQueued, "BUSY", "Every slot is taken, or other tasks come first."},
    {Kind::kQueued, "BUSY", "The pool is full, so the call waits for room."},
    {Kind::kQueued, "PAUSED", "The pool is paused."},
    {Kind::kQueued, "RATE", "The pool has used up its rate."},
    {Kind::kQueued, "RATE", "The task's key has used up per_key.rate."},
    {Kind::kQueued, "MAX_RUNNING", "The pool is at max_running."},
    {Kind::kQueued, "MAX_RUNNING", "The task's key is at per_key.max_running."},
    {Kind::kQueued, "BREAKER", "The handler's breaker is open."},
    {Kind::kQueued, "RETRY_AFTER", "The handler's backend has asked for a pause."},
    {Kind::kQueued, "NO_WORKER", "No worker is ready yet."},
    {Kind::kQueued, "STORE_UNAVAILABLE", "Work in the database fails; the server's log says why."},
    {Kind::kRefused, nullptr, nullptr},
    {Kind::kFails, "POOL_FULL", "The pool is full, and discards new tasks."},
    {Kind::kFails, "NO_WORKER", "No worker can start, so the task fails as START_FAILED."},
}};
static_assert(kCauses.size() == static_cast<std::size_t>(Cause::kBrokenWorker) + 1);

const CauseText& TextOf(Cause cause) { return kCauses.at(static_cast<std::size_t>(cause)); }

Verdict Reject(const AdmissionState& state) {
  const absl::Status& status = state.queue.status;
  const bool has_reason =
      ReasonOf(status) != Reason::kInvalidRequest || !absl::IsResourceExhausted(status);
  const absl::Status refusal = has_reason ? status : WithReason(status, Reason::kPoolFull);
  const RejectionPolicy policy = state.queue.policy;
  if (policy == RejectionPolicy::kBlock) return {Cause::kBlocked, refusal};
  if (policy == RejectionPolicy::kDiscard) return {Cause::kDiscarded, refusal};
  if (policy != RejectionPolicy::kCallerRuns || state.is_breaker_open || state.has_retry_after) {
    return {Cause::kRefusal, refusal};
  }
  if (state.has_caller_thread) return {Cause::kCallerRuns, refusal};
  return {Cause::kRefusal,
          Refuse(Reason::kPoolFull, status.message(), ", and at its caller_runs_limit")};
}

// The limit, if any, that keeps a task from starting although a slot is free.
std::optional<Cause> FindHold(const AdmissionState& state) {
  const PoolConfig& config = state.config;
  const LimitUsage& usage = state.usage;
  if (state.is_store_failing) return Cause::kStoreFailing;
  if (config.paused) return Cause::kPaused;
  if (state.has_retry_after) return Cause::kRetryAfter;
  if (state.is_breaker_open && !state.is_probe_due) return Cause::kBreaker;
  if (RoomUnder(config.max_running, usage.running) == 0) return Cause::kMaxRunning;
  if (usage.bucket.Count(config.pool_rate(), usage.now) == 0) return Cause::kRate;
  const KeyLimits of_key = config.LimitsOf(usage.key);
  if (RoomUnder(of_key.max_running, usage.key_running) == 0) return Cause::kKeyMaxRunning;
  if (usage.key_bucket.Count(of_key.rate, usage.now) == 0) return Cause::kKeyRate;
  return std::nullopt;
}

}  // namespace

Verdict::Kind Verdict::kind() const { return TextOf(cause).kind; }

const char* Verdict::reason() const {
  return cause == Cause::kRefusal ? NameOf(ReasonOf(refusal)) : TextOf(cause).reason;
}

std::string Verdict::message() const {
  if (cause != Cause::kRefusal) return TextOf(cause).message;
  std::string sentence = MessageOf(refusal) + ".";
  sentence.front() = absl::ascii_toupper(sentence.front());
  return sentence;
}

Verdict Judge(const AdmissionState& state) {
  if (!state.queue.status.ok()) return Reject(state);
  if (const std::optional<Cause> hold = FindHold(state)) return {*hold};
  const bool is_ready = state.readiness == Readiness::kReady;
  // A shared pool leaves such tasks queued, for another replica.
  if (state.config.shared && !is_ready) return {Cause::kNoWorker};
  if (state.readiness == Readiness::kMissing) return {Cause::kNoWorker};
  if (!state.queue.starts) return {Cause::kBusy};
  if (state.readiness == Readiness::kBroken) return {Cause::kBrokenWorker};
  return {is_ready ? Cause::kFreeSlot : Cause::kNoWorker};
}

}  // namespace threadmill::service
