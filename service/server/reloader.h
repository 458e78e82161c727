// Applies new configurations and the new code of apps, on a thread of its own, since a rollout can
// take minutes to begin.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "service/base/mutex.h"
#include "service/grpc/grpc_server.h"
#include "service/monitor/service_metrics.h"
#include "service/pools/pool_registry.h"
#include "service/server/app_loader.h"
#include "threadmill/thread_pool_executor.h"

namespace threadmill::service {

// Whenever an app's newest worker declares something else than the configuration in force has, it
// applies that by itself. Thread-safe.
class Reloader {
 public:
  // These outlive it.
  struct Parts {
    PoolRegistry& pools;
    ServiceMetrics& metrics;
    AppLoader& apps;
    GrpcServer& grpc;
  };
  using OnError = std::function<void(const absl::Status&)>;

  static absl::StatusOr<std::unique_ptr<Reloader>> Start(const Parts& parts);
  explicit Reloader(const Parts& parts) : parts_(parts) {}
  ~Reloader();

  // Applies all of what was loaded or none of it, and logs and counts which. An earlier reload that
  // still waits for a worker is given up.
  void Reload(absl::StatusOr<Config> config) ABSL_LOCKS_EXCLUDED(mutex_);
  // Replaces the workers of every app, unless an app no longer loads or declares something wrong.
  // Then it calls `on_error` instead.
  void ReloadCode(OnError on_error) ABSL_LOCKS_EXCLUDED(mutex_);
  void GiveUp() ABSL_LOCKS_EXCLUDED(mutex_);

  // Whether the latest reload failed because a worker could not start, and its code has changed
  // since.
  bool HasMendedCode() const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Request {
    std::optional<absl::StatusOr<Config>> config;
    OnError on_code_error;  // Null unless the code is to be reloaded.
  };
  struct Failed {
    Config config;
    std::optional<std::string> code_stamps;  // Set if a worker could not start.
  };

  void Wake();
  // The rest run on its thread.
  void Step() ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status Apply(const Config& config, const std::stop_token& stop);
  void ApplyFile(const absl::StatusOr<Config>& config, const std::stop_token& stop)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void RollOutCode(const OnError& on_error, const std::stop_token& stop);
  void FollowDeclarations(const std::stop_token& stop) ABSL_LOCKS_EXCLUDED(mutex_);

  const Parts parts_;
  mutable Mutex mutex_;
  std::stop_source latest_ ABSL_GUARDED_BY(mutex_);
  Request request_ ABSL_GUARDED_BY(mutex_);
  std::optional<Failed> failed_ ABSL_GUARDED_BY(mutex_);
  // For its thread.
  bool is_file_applied_ = true;
  Declarations last_tried_;

  std::unique_ptr<ThreadPoolExecutor> thread_;
  std::optional<EventBus::Subscription> on_workers_changed_;
};

void LogWarnings(const Config& config);

}  // namespace threadmill::service
