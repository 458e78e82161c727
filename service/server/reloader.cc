#include "service/server/reloader.h"

#include <utility>

#include "service/base/log.h"
#include "service/config/code_files.h"

namespace threadmill::service {
namespace {

std::string StampWorkers(const Config& config) {
  std::string stamps;
  for (const auto& [name, handler] : config.handlers) {
    if (handler.is_worker()) stamps += CodeStamp(std::get<WorkerConfig>(handler.kind).program);
  }
  return stamps;
}

}  // namespace

void LogWarnings(const Config& config) {
  for (const std::string& warning : config.warnings) {
    Log(Level::kWarning, "doubtful configuration", {{"warning", warning}});
  }
}

absl::StatusOr<std::unique_ptr<Reloader>> Reloader::Start(PoolRegistry& pools,
                                                          ServiceMetrics& metrics) {
  auto reloader = std::make_unique<Reloader>(pools, metrics);
  ASSIGN_OR_RETURN(reloader->thread_,
                   ThreadPoolExecutor::Create({.core_size = 1,
                                               .prestart = true,
                                               .queue_capacity = 1,
                                               .rejection = RejectionPolicy::kDiscardOldest,
                                               .name = "reload",
                                               .spin_when_idle = false}));
  return reloader;
}

void Reloader::Reload(absl::StatusOr<Config> config) {
  std::exchange(latest_, {}).request_stop();
  {
    const Lock lock(mutex_);
    failed_.reset();
  }
  thread_
      ->Execute(
          [this, config = std::move(config), stop = latest_.get_token()] { Apply(config, stop); })
      .IgnoreError();
}

void Reloader::Apply(const absl::StatusOr<Config>& config, const std::stop_token& stop) {
  std::string stamps = config.ok() ? StampWorkers(*config) : "";
  const absl::Status applied = config.ok() ? pools_.Apply(*config, stop) : config.status();
  if (absl::IsCancelled(applied)) return;
  metrics_.CountReload(applied.ok());
  if (applied.ok()) {
    LogWarnings(*config);
    return Log(Level::kInfo, "configuration reloaded", {{"handlers", JoinKeys(config->handlers)}});
  }
  Log(Level::kError, "configuration not reloaded", {{"error", MessageOf(applied)}});
  const Lock lock(mutex_);
  if (ReasonOf(applied) == Reason::kRolloutFailed && !stop.stop_requested())
    failed_ = {*config, std::move(stamps)};
}

bool Reloader::HasMendedCode() const {
  const Lock lock(mutex_);
  return failed_ && StampWorkers(failed_->config) != failed_->code_stamps;
}

}  // namespace threadmill::service
