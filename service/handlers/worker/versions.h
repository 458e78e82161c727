// The versions of a pool's worker handler, and the rollouts that replace all its workers.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "service/handlers/handler.h"

namespace threadmill::service {

// A worker handler's settings as of one configuration.
struct WorkerVersion {
  const WorkerConfig config;
  const ParamConfigs params;
  const Duration kill_grace;
  const HandlerContext context;

  // Its `WorkerPool` guards these.
  bool was_adopted = false;
  int waiting = 0;  // Attempts that wait for a worker.
  bool ever_ready = false;
  bool ever_failed = false;
  Duration load_time = {};  // Of its latest worker to become ready.
  // Of the worker that started last, among those that became ready.
  std::int64_t newest_serial = -1;
  std::string code_stamp = {};
  std::shared_ptr<const Declaration> declaration = {};  // Null unless it is an app's.
};
using VersionRef = std::shared_ptr<WorkerVersion>;

struct Rollout {
  const VersionRef version;
  std::int64_t first_serial;  // It replaces the workers with a lower one.
  bool has_ready_worker = false;
  // It does so only once, since the file that changed may be one that workers write to.
  bool has_begun_again = false;
  std::optional<absl::Status> result = {};
  std::shared_ptr<const Rollout> successor = {};  // If it is set, it has this one's result.
};
using RolloutRef = std::shared_ptr<Rollout>;

// Why a worker could not start, and what it printed.
struct StartFailure {
  absl::Status cause;
  std::string log = {};
  bool was_ready = false;  // Then both may be about any task that the worker had.
};

// Says which workers are wanted, and `PlanRollout` says how to get there. A reload's version is *on
// trial* until it is adopted: it gets one worker, which serves no task. Not thread-safe.
class WorkerVersions {
 public:
  // Those adopted that may still have tasks, oldest first.
  const std::vector<VersionRef>& adopted() const { return adopted_; }
  // These three may be null.
  const WorkerVersion* newest() const { return adopted_.empty() ? nullptr : adopted_.back().get(); }
  const WorkerVersion* on_trial() const;
  const Rollout* rollout() const { return rollout_.get(); }
  bool is_shut_down() const { return !shut_down_.ok(); }

  // Whether a worker of the one version may be given a task of the other.
  bool CanServe(const WorkerVersion& worker, const WorkerVersion& task) const;
  // Whether the latest worker of that version's app has not declared that function.
  bool Lacks(const WorkerVersion& task, std::string_view function) const;
  // Workers are numbered in the order in which they start.
  std::int64_t NextSerial() { return next_serial_++; }

  // As in `WorkerPool`.
  RolloutRef Try(const VersionRef& version);
  void Adopt(const VersionRef& version);
  void Remove(const VersionRef& version);
  absl::StatusOr<RolloutRef> Restart(const VersionRef& version, bool supersedes = false);
  void ShutDown(const absl::Status& cause);

  void OnWorkerReady(const VersionRef& version, std::int64_t serial, std::string code_stamp,
                     std::shared_ptr<const Declaration> declaration = {});
  void OnStartFailed(const VersionRef& version, std::int64_t serial, const StartFailure& failure);
  void FinishRollout();

 private:
  RolloutRef BeginRollout(const VersionRef& version, std::int64_t first_serial, const char* cause);
  void GiveUpRollout(const char* cause);
  void EndRollout(absl::Status result);

  std::vector<VersionRef> adopted_;
  RolloutRef rollout_;
  std::int64_t next_serial_ = 0;
  absl::Status shut_down_;
};

}  // namespace threadmill::service
