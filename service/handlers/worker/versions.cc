#include "service/handlers/worker/versions.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/ascii.h"
#include "service/base/log.h"
#include "service/model/refusal.h"

namespace threadmill::service {
namespace {

// A refusal's message holds 1 KiB, and a traceback ends with its cause.
constexpr std::size_t kQuotedOutput = 640;

bool AreInterchangeable(const WorkerVersion& one, const WorkerVersion& other) {
  return one.context.name == other.context.name && one.params == other.params &&
         one.config.is_app == other.config.is_app &&
         one.config.batch_size == other.config.batch_size &&
         one.config.concurrency == other.config.concurrency;
}

}  // namespace

const WorkerVersion* WorkerVersions::on_trial() const {
  return rollout_ && !rollout_->version->was_adopted ? rollout_->version.get() : nullptr;
}

// With no surge the old workers cannot be kept for the old tasks, so those use the new ones. So do
// an app's, which may wait for a function that only new code has.
bool WorkerVersions::CanServe(const WorkerVersion& worker, const WorkerVersion& task) const {
  if (&worker == &task) return true;
  const bool takes_old_tasks = worker.config.surge == 0 || worker.config.is_app;
  return (&task == newest() || (&worker == newest() && takes_old_tasks)) && worker.was_adopted &&
         AreInterchangeable(worker, task);
}

bool WorkerVersions::Lacks(const WorkerVersion& task, std::string_view function) const {
  const bool is_superseded =
      newest() != nullptr && newest()->context.name == task.context.name &&
      (CanServe(*newest(), task) || newest()->newest_serial > task.newest_serial);
  const WorkerVersion& provider = is_superseded ? *newest() : task;
  return provider.declaration && !provider.declaration->Has(function);
}

RolloutRef WorkerVersions::Try(const VersionRef& version) {
  // An app's new code may declare another concurrency, and so need a new version of its own.
  const bool goes_on = rollout_ && rollout_->has_ready_worker && version->config.is_app;
  const RolloutRef earlier = goes_on ? std::exchange(rollout_, nullptr) : nullptr;
  if (rollout_) GiveUpRollout("a reload has begun another");
  RolloutRef rollout = BeginRollout(version, next_serial_, "reload");
  if (earlier) earlier->successor = rollout;
  return rollout;
}

void WorkerVersions::Adopt(const VersionRef& version) {
  version->was_adopted = true;
  adopted_.push_back(version);
  if (rollout_ && rollout_->version != version) GiveUpRollout("a reload has replaced the handler");
}

void WorkerVersions::Remove(const VersionRef& version) {
  std::erase(adopted_, version);
  if (rollout_ && rollout_->version == version) GiveUpRollout("its settings are no longer wanted");
}

absl::StatusOr<RolloutRef> WorkerVersions::Restart(const VersionRef& version, bool supersedes) {
  RETURN_IF_ERROR(shut_down_);
  if (rollout_ && supersedes) GiveUpRollout("the code has changed again");
  if (!rollout_ && version.get() == newest()) return BeginRollout(version, next_serial_, "restart");
  return Refuse(Reason::kRolloutInProgress, "handler ", version->context.name,
                " is in the middle of a rollout; threadmill worker list shows how far it is");
}

void WorkerVersions::ShutDown(const absl::Status& cause) {
  shut_down_ = cause;
  if (rollout_) EndRollout(cause);
}

// The successor of a worker that died or was recycled runs whatever code is on disk by then. If
// that is new, the others follow, so that two versions do not answer side by side for long.
void WorkerVersions::OnWorkerReady(const VersionRef& version, std::int64_t serial,
                                   std::string code_stamp,
                                   std::shared_ptr<const Declaration> declaration) {
  const bool declares_other =
      declaration && version->declaration &&
      !std::ranges::equal(std::views::keys(declaration->functions),
                          std::views::keys(version->declaration->functions));
  const bool differs =
      version->newest_serial >= 0 && (code_stamp != version->code_stamp || declares_other);
  version->ever_ready = true;
  if (serial > version->newest_serial) {
    version->newest_serial = serial;
    version->code_stamp = std::move(code_stamp);
    version->declaration = std::move(declaration);
  }
  if (!rollout_ && version.get() == newest() && differs) {
    BeginRollout(version, version->newest_serial, "its code has changed")->has_ready_worker = true;
  } else if (rollout_ && rollout_->version == version && serial >= rollout_->first_serial) {
    const bool is_first = !std::exchange(rollout_->has_ready_worker, true);
    if (!is_first && differs && !std::exchange(rollout_->has_begun_again, true)) {
      rollout_->first_serial = version->newest_serial;
    }
  }
}

void WorkerVersions::OnStartFailed(const VersionRef& version, std::int64_t serial,
                                   const StartFailure& failure) {
  if (!rollout_ || rollout_->version != version || serial < rollout_->first_serial) return;
  const absl::string_view log = absl::StripAsciiWhitespace(failure.log);
  const HandlerContext& context = version->context;
  ++context.workers->failed_rollouts;
  if (version->was_adopted) context.workers->has_failed_rollout = true;
  EndRollout(
      Refuse(Reason::kRolloutFailed, "handler ", context.name, " keeps ",
             rollout_->has_ready_worker ? "some old workers beside the new: " : "its old workers: ",
             failure.cause.message(), log.empty() ? "" : "; it printed: ",
             log.substr(log.size() - std::min(log.size(), kQuotedOutput))));
}

void WorkerVersions::FinishRollout() {
  WorkerCounters& counters = *rollout_->version->context.workers;
  ++counters.finished_rollouts;
  counters.has_failed_rollout = false;
  EndRollout(absl::OkStatus());
}

RolloutRef WorkerVersions::BeginRollout(const VersionRef& version, std::int64_t first_serial,
                                        const char* cause) {
  auto rollout = std::make_shared<Rollout>(Rollout{version, first_serial});
  if (is_shut_down()) {
    rollout->result = shut_down_;
    return rollout;
  }
  Log(Level::kInfo, "rollout started", {{"handler", version->context.name}, {"cause", cause}});
  return rollout_ = rollout;
}

void WorkerVersions::GiveUpRollout(const char* cause) {
  EndRollout(Refuse(Reason::kRolloutFailed, "the rollout was given up, since ", cause));
}

void WorkerVersions::EndRollout(absl::Status result) {
  const RolloutRef rollout = std::exchange(rollout_, nullptr);
  const HandlerContext& context = rollout->version->context;
  if (result.ok()) {
    Log(Level::kInfo, "rollout finished", {{"handler", context.name}});
  } else {
    Log(Level::kWarning, "rollout stopped",
        {{"handler", context.name}, {"error", MessageOf(result)}});
  }
  rollout->result = std::move(result);
  context.on_workers_changed();
}

}  // namespace threadmill::service
