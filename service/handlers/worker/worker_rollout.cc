// Replacing all of a `WorkerPool`'s workers, once a first new one has shown that it can start.
#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "service/base/log.h"
#include "service/handlers/worker/worker_pool.h"
#include "service/model/refusal.h"

namespace threadmill::service {
namespace {

// A refusal's message holds 1 KiB, and a traceback ends with its cause.
constexpr std::size_t kQuotedOutput = 640;

}  // namespace

WorkerPool::RolloutRef WorkerPool::Try(const VersionRef& version) {
  const Lock lock(mutex_);
  if (rollout_) EndRollout(absl::AbortedError("a reload has begun another"));
  RolloutRef rollout = BeginRollout(version, "reload");
  Plan();
  return rollout;
}

absl::Status WorkerPool::AwaitFirst(const Rollout& rollout, const std::stop_token& stop) {
  const Lock lock(mutex_);
  const auto is_known = [&rollout] {
    return rollout.result || rollout.phase == Rollout::Phase::kAwaitingAdoption;
  };
  if (!changed_.wait(mutex_, stop, is_known)) return absl::CancelledError("it was given up");
  return shut_down_.ok() ? rollout.result.value_or(absl::OkStatus()) : absl::OkStatus();
}

absl::StatusOr<WorkerPool::RolloutRef> WorkerPool::Restart(const VersionRef& version) {
  const Lock lock(mutex_);
  RETURN_IF_ERROR(shut_down_);
  if (rollout_ || version != newest()) {
    return Refuse(Reason::kRolloutInProgress, "handler ", version->context.name,
                  " is in the middle of a rollout; threadmill worker list shows how far it is");
  }
  RolloutRef rollout = BeginRollout(version, "restart");
  Plan();
  return rollout;
}

std::optional<absl::Status> WorkerPool::ResultOf(const Rollout& rollout) const {
  const Lock lock(mutex_);
  return rollout.result;
}

void WorkerPool::EndRollouts(const absl::Status& cause) {
  const Lock lock(mutex_);
  shut_down_ = cause;
  if (!rollout_) return;
  EndRollout(cause);
  Plan();
}

WorkerPool::RolloutRef WorkerPool::BeginRollout(const VersionRef& version, const char* cause) {
  auto rollout = std::make_shared<Rollout>(Rollout{version, next_serial_});
  if (!shut_down_.ok()) {
    rollout->result = shut_down_;
    return rollout;
  }
  Log(Level::kInfo, "rollout started", {{"handler", version->context.name}, {"cause", cause}});
  return rollout_ = rollout;
}

void WorkerPool::StartFirstWorker() {
  while (Count(Role::kSurge) > 0) RemoveSlot(LeastUseful(Role::kSurge));
  const VersionRef& version = rollout_->version;
  if (!HasRoom(version) && Count(Role::kLeaving) == 0) RemoveSlot(LeastUseful(Role::kRegular));
  if (!HasRoom(version)) return;
  rollout_->phase = Rollout::Phase::kStartingFirst;
  AddSlot(Role::kSurge, version);
}

// A slot that is waiting out its back-off tries again at once.
void WorkerPool::ReplaceAllBefore(std::int64_t serial) {
  rollout_->phase = Rollout::Phase::kReplacingRest;
  outdated_before_ = serial;
  for (Slot& slot : slots_) {
    if (slot.role == Role::kRegular && slot.pid == 0) Assign(slot, slot.version);
  }
}

// The successor of a worker that died or was recycled runs whatever code is on disk by then. If
// that is new, the others follow, so that two versions do not answer side by side for long.
void WorkerPool::OnWorkerReady(const Slot& slot, std::string code_stamp) {
  WorkerVersion& version = *slot.version;
  const bool differs = version.newest_serial >= 0 && code_stamp != version.code_stamp;
  if (slot.serial > version.newest_serial) {
    version.newest_serial = slot.serial;
    version.code_stamp = std::move(code_stamp);
  }
  if (!rollout_ && shut_down_.ok() && slot.version == newest() && differs) {
    Log(Level::kInfo, "rollout started",
        {{"handler", slot.version->context.name}, {"cause", "its code has changed"}});
    rollout_ = std::make_shared<Rollout>(Rollout{slot.version, version.newest_serial});
    ReplaceAllBefore(version.newest_serial);
  } else if (rollout_ && rollout_->phase == Rollout::Phase::kStartingFirst &&
             slot.role == Role::kSurge) {
    rollout_->phase = Rollout::Phase::kAwaitingAdoption;
    if (slot.version->was_adopted) ReplaceAllBefore(rollout_->first_serial);
  } else if (rollout_ && rollout_->phase == Rollout::Phase::kReplacingRest &&
             slot.version == rollout_->version && slot.serial > rollout_->first_serial && differs &&
             !std::exchange(rollout_->has_begun_again, true)) {
    ReplaceAllBefore(rollout_->first_serial = version.newest_serial);
  }
}

void WorkerPool::OnStartFailed(const Slot& slot, const WorkerEnd& end) {
  if (!rollout_ || slot.version != rollout_->version || slot.serial < rollout_->first_serial)
    return;
  const bool is_first = rollout_->phase != Rollout::Phase::kReplacingRest;
  if (is_first && slot.role != Role::kSurge) return;
  const absl::string_view log = absl::StripAsciiWhitespace(end.log);
  const HandlerContext& context = slot.version->context;
  ++context.workers->failed_rollouts;
  if (slot.version->was_adopted) context.workers->has_failed_rollout = true;
  EndRollout(Refuse(Reason::kRolloutFailed, "handler ", context.name, " keeps ",
                    is_first ? "its old workers: " : "some old workers beside the new: ",
                    end.error.message(), log.empty() ? "" : "; it printed: ",
                    log.substr(log.size() - std::min(log.size(), kQuotedOutput))));
  Plan();
}

void WorkerPool::EndRolloutIfDone() {
  if (!rollout_ || rollout_->phase != Rollout::Phase::kReplacingRest) return;
  const auto is_new = [&rollout = *rollout_](const Slot& slot) {
    return slot.role == Role::kRegular && slot.version == rollout.version &&
           slot.ready_serial >= rollout.first_serial;
  };
  if (std::ranges::count_if(slots_, is_new) < threads_) return;
  WorkerCounters& counters = *rollout_->version->context.workers;
  ++counters.finished_rollouts;
  counters.has_failed_rollout = false;
  EndRollout(absl::OkStatus());
}

void WorkerPool::EndRollout(absl::Status result) {
  const RolloutRef rollout = std::exchange(rollout_, nullptr);
  const HandlerContext& context = rollout->version->context;
  if (absl::IsAborted(result)) {
    result = Refuse(Reason::kRolloutFailed, "the rollout was given up, since ", result.message());
  }
  if (result.ok()) {
    Log(Level::kInfo, "rollout finished", {{"handler", context.name}});
  } else {
    Log(Level::kWarning, "rollout stopped",
        {{"handler", context.name}, {"error", MessageOf(result)}});
  }
  outdated_before_ = 0;
  rollout->result = std::move(result);
  context.on_workers_changed();
}

}  // namespace threadmill::service
