// A worker handler's settings as of one configuration, and the move of a pool's workers to them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "service/handlers/handler.h"

namespace threadmill::service {

struct WorkerVersion {
  // Whether a worker of either could serve a task of the other.
  bool IsInterchangeableWith(const WorkerVersion& other) const {
    return context.name == other.context.name && params == other.params &&
           config.batch_size == other.config.batch_size &&
           config.concurrency == other.config.concurrency;
  }

  const WorkerConfig config;
  const ParamConfigs params;
  const Duration kill_grace;
  const HandlerContext context;

  // Its `WorkerPool` guards these.
  bool was_adopted = false;
  bool has_tasks = true;  // It may have, for as long as its handler exists.
  int waiting = 0;        // Attempts that wait for a worker.
  bool ever_ready = false;
  bool ever_failed = false;
  Duration load_time = {};  // Of its latest worker to become ready.
  // Of the worker that started last, among those that became ready.
  std::int64_t newest_serial = -1;
  std::string code_stamp = {};
};

// Its `WorkerPool` guards it.
struct Rollout {
  enum class Phase : std::uint8_t {
    kWaitingForRoom,
    kStartingFirst,
    kAwaitingAdoption,  // The first is ready, and the reload has yet to be applied.
    kReplacingRest,
  };

  const std::shared_ptr<WorkerVersion> version;
  std::int64_t first_serial;  // A worker with a lower one was started before it.
  Phase phase = Phase::kWaitingForRoom;
  // It does so only once, since the file that changed may be one that workers write to.
  bool has_begun_again = false;
  std::optional<absl::Status> result = {};
};

}  // namespace threadmill::service
