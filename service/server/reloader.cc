#include "service/server/reloader.h"

#include <algorithm>
#include <utility>

#include "service/base/log.h"
#include "service/config/code_files.h"
#include "service/handlers/worker/worker_pool.h"

namespace threadmill::service {
namespace {

std::string StampWorkers(const Config& config) {
  std::string stamps;
  for (const auto& [name, handler] : config.handlers) {
    if (handler.is_worker()) stamps += CodeStamp(std::get<WorkerConfig>(handler.kind).program);
  }
  return stamps;
}

bool AreSame(const Declarations& these, const Declarations& those) {
  return std::ranges::equal(these, those, [](const auto& one, const auto& other) {
    return one.first == other.first && *one.second == *other.second;
  });
}

}  // namespace

void LogWarnings(const Config& config) {
  for (const std::string& warning : config.warnings) {
    Log(Level::kWarning, "doubtful configuration", {{"warning", warning}});
  }
}

absl::StatusOr<std::unique_ptr<Reloader>> Reloader::Start(const Parts& parts) {
  auto reloader = std::make_unique<Reloader>(parts);
  ASSIGN_OR_RETURN(reloader->thread_,
                   ThreadPoolExecutor::Create({.core_size = 1,
                                               .prestart = true,
                                               .queue_capacity = 1,
                                               .rejection = RejectionPolicy::kDiscardOldest,
                                               .name = "reload",
                                               .spin_when_idle = false}));
  reloader->on_workers_changed_.emplace(parts.pools.context().events,
                                        std::vector{Event::kWorkersChanged},
                                        std::bind_front(&Reloader::Wake, reloader.get()));
  reloader->Wake();  // Some workers may be ready already.
  return reloader;
}

Reloader::~Reloader() {
  on_workers_changed_.reset();
  GiveUp();
}

void Reloader::Reload(absl::StatusOr<Config> config) {
  std::stop_source earlier;
  {
    const Lock lock(mutex_);
    earlier.swap(latest_);
    request_.config = std::move(config);
    failed_.reset();
  }
  earlier.request_stop();
  Wake();
}

void Reloader::ReloadCode(OnError on_error) {
  {
    const Lock lock(mutex_);
    request_.on_code_error = std::move(on_error);
  }
  Wake();
}

void Reloader::GiveUp() {
  std::stop_source latest = [this] {
    const Lock lock(mutex_);
    return latest_;
  }();
  latest.request_stop();
}

bool Reloader::HasMendedCode() const {
  const Lock lock(mutex_);
  return failed_ && failed_->code_stamps && StampWorkers(failed_->config) != failed_->code_stamps;
}

void Reloader::Wake() {
  thread_->Execute([this] { Step(); }).IgnoreError();
}

void Reloader::Step() {
  const auto [request, stop] = [this] {
    const Lock lock(mutex_);
    return std::pair(std::exchange(request_, {}), latest_.get_token());
  }();
  if (request.config) ApplyFile(*request.config, stop);
  if (request.on_code_error) RollOutCode(request.on_code_error, stop);
  if (!stop.stop_requested()) FollowDeclarations(stop);
}

absl::Status Reloader::Apply(const Config& config, const std::stop_token& stop) {
  ASSIGN_OR_RETURN(const Config complete,
                   parts_.apps.Complete(config, parts_.pools.snapshot().get(), stop));
  if (!complete.apps.empty()) RETURN_IF_ERROR(parts_.grpc.ListenForApps(parts_.apps.address()));
  RETURN_IF_ERROR(parts_.pools.Apply(complete, stop));
  LogWarnings(complete);
  Log(Level::kInfo, "configuration reloaded", {{"handlers", JoinKeys(complete.handlers)}});
  return absl::OkStatus();
}

void Reloader::ApplyFile(const absl::StatusOr<Config>& config, const std::stop_token& stop) {
  std::string stamps = config.ok() ? StampWorkers(*config) : "";
  const absl::Status applied = config.ok() ? Apply(*config, stop) : config.status();
  if (absl::IsCancelled(applied)) return;
  is_file_applied_ = applied.ok();
  parts_.metrics.CountReload(applied.ok());
  if (applied.ok()) return;
  Log(Level::kError, "configuration not reloaded", {{"error", MessageOf(applied)}});
  const Lock lock(mutex_);
  if (!config.ok() || stop.stop_requested()) return;
  failed_ = {*config, {}};
  if (ReasonOf(applied) == Reason::kRolloutFailed) failed_->code_stamps = std::move(stamps);
}

void Reloader::RollOutCode(const OnError& on_error, const std::stop_token& stop) {
  const std::shared_ptr<const ConfigSnapshot> running = parts_.pools.snapshot();
  const absl::Status loads =
      parts_.apps.Complete(running->config, /*running=*/nullptr, stop).status();
  // If a reload of the file has cut the check short, the edit must not be lost.
  if (!loads.ok() && !absl::IsCancelled(loads)) return on_error(loads);
  for (const auto& [name, app] : running->apps) {
    const VersionRef version = app.route->handler->worker_version();
    app.pool->workers()->Restart(version, /*supersedes=*/true).IgnoreError();  // It is shut down.
  }
}

void Reloader::FollowDeclarations(const std::stop_token& stop) {
  const std::shared_ptr<const ConfigSnapshot> running = parts_.pools.snapshot();
  const Declarations latest = parts_.apps.Latest(*running);
  const bool is_in_force = AreSame(latest, running->config.declarations);
  const bool was_tried = AreSame(latest, std::exchange(last_tried_, latest));
  if (is_in_force || was_tried) return;

  // The file may have been refused for naming a function that only the new code has.
  const std::optional<Failed> failed = [this] {
    const Lock lock(mutex_);
    return std::exchange(failed_, {});
  }();
  if (failed) ApplyFile(failed->config, stop);
  if (failed && is_file_applied_) return;
  const absl::Status applied = Apply(running->config, stop);
  if (absl::IsCancelled(applied)) return last_tried_.clear();
  if (is_file_applied_) parts_.metrics.CountReload(applied.ok());
  if (!applied.ok())
    Log(Level::kError, "an app's new declaration is refused", {{"error", MessageOf(applied)}});
}

}  // namespace threadmill::service
