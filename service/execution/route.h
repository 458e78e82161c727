// What a handler's name stands for.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "service/base/histogram.h"
#include "service/base/status.h"
#include "service/config/config.h"
#include "service/config/params.h"
#include "service/execution/client_usage.h"
#include "service/execution/handler_gate.h"
#include "service/execution/schedule.h"
#include "service/handlers/handler.h"
#include "service/model/outcome.h"
#include "service/model/refusal.h"
#include "service/tracing/tracer.h"

namespace threadmill::service {

// They outlast a reload that leaves the handler in its pool.
class HandlerCounters {
 public:
  // `client` is empty for the operator's own tasks.
  void CountEnd(const std::string& client, TaskState state) {
    ++ended(state);
    if (!client.empty()) clients_.CountEnd(client, state);
  }
  void CountRun(const std::string& client, Duration span) {
    run_time_.Observe(span);
    if (!client.empty()) clients_.CountRun(client, span);
  }

  ClientUsage& clients() { return clients_; }
  std::atomic<std::int64_t>& ended(TaskState state) {
    return ended_.at(static_cast<std::size_t>(state));
  }
  std::atomic<std::int64_t>& succeeded_attempts() { return succeeded_attempts_; }
  std::atomic<std::int64_t>& failed_attempts(FailureReason reason) {
    return failed_attempts_.at(static_cast<std::size_t>(reason));
  }
  // Of the follow-ups of this handler's tasks.
  struct FollowUps {
    std::atomic<std::int64_t> submitted = 0;
    std::atomic<std::int64_t> deferred = 0;  // Each time that one could not be.
    std::atomic<std::int64_t> lost = 0;
    std::atomic<bool> is_behind = false;  // Some wait for room.
  };
  FollowUps& follow_ups() { return follow_ups_; }
  // The attempts that ended in a fork, and the children that those named.
  std::atomic<std::int64_t>& forks() { return forks_; }
  std::atomic<std::int64_t>& forked_children() { return forked_children_; }
  // Each attempt that starts is in both.
  Histogram& queue_time() { return queue_time_; }
  Histogram& run_time() { return run_time_; }
  const std::shared_ptr<WorkerCounters>& workers() const { return workers_; }

 private:
  std::array<std::atomic<std::int64_t>, static_cast<std::size_t>(TaskState::kRefused) + 1> ended_{};
  std::atomic<std::int64_t> succeeded_attempts_ = 0;
  std::array<std::atomic<std::int64_t>, static_cast<std::size_t>(FailureReason::kOther)>
      failed_attempts_{};
  FollowUps follow_ups_;
  std::atomic<std::int64_t> forks_ = 0;
  std::atomic<std::int64_t> forked_children_ = 0;
  Histogram queue_time_;
  Histogram run_time_;
  ClientUsage clients_;
  std::shared_ptr<WorkerCounters> workers_ = std::make_shared<WorkerCounters>();
};

class Pool;
struct Route;

// What a fork may name, as of the latest configuration.
struct ForkTargets {
  std::map<std::string, std::weak_ptr<const Route>> routes = {};
  bool has_tokens = false;
  std::map<std::string, ClientRef> clients = {};
};

// A task keeps the route that it was admitted with, whatever is reloaded later.
struct Route {
  // Says whether `request` could ever run, and gives its params with their defaults.
  absl::StatusOr<StringMap> Check(const Request& request) const {
    if (request.payload_file && !handler->takes_files())
      return InvalidPayload("came as a file, which the handler no longer takes; send it again");
    ASSIGN_OR_RETURN(StringMap values, params.Resolve(request.params));
    RETURN_IF_ERROR(handler->Check(request.payload, values));
    return values;
  }

  // The same, for a stored request that no API has held to the limits.
  absl::Status CheckStored(const Request& request) const {
    if (!request.plan().empty()) return absl::OkStatus();
    if (!request.streamed && std::ssize(request.payload) > limits.payload_size)
      return Invalid("payload is past limits.payload_size, ", limits.payload_size);
    return Check(request).status();
  }

  HandlerConfig config;
  Limits limits;
  Params params;
  std::shared_ptr<Handler> handler;
  std::shared_ptr<HandlerCounters> counters;
  std::shared_ptr<HandlerGate> gate = std::make_shared<HandlerGate>();
  Tracer* tracer = nullptr;  // Null without tracing.
  bool logs_tasks = false;
  std::string name = {};  // The handler's.
  std::vector<Schedule> schedules = {};
  // Where `config.on_end` leads.
  std::shared_ptr<const Route> follow_up = {};
  std::weak_ptr<Pool> follow_up_pool = {};
  bool is_shared = false;  // Its pool is in PostgreSQL.
  std::shared_ptr<const AtomicSnapshot<ForkTargets>> fork_targets = {};
};

}  // namespace threadmill::service
