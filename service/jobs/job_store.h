// What the rules about jobs need from a backend.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "service/backends/pool.h"
#include "service/model/task_selection.h"

namespace threadmill::service {

// Storage only: it decides nothing. Each `Read` begins a transaction, in which the caller may
// `Insert` new tasks, and which a `Commit` or an error ends. Replicas that share a store take turns
// at the same schedule or handler. Its calls may block.
class JobStore {
 public:
  // A read gives no more tasks after this many, or after this many bytes. Other submissions to the
  // pool wait for the transaction, so a batch is small.
  static constexpr std::int64_t kBatchCount = 512;
  static constexpr std::int64_t kBatchBytes = 8 * kMiB;

  struct LastTick {
    absl::Time now;  // By the store's clock.
    // No tick up to this time is due. It is `now` if the schedule is new or its times have changed.
    absl::Time time;
    std::optional<MadeTask> task = {};  // The latest that any tick made.
    bool is_unfinished = false;
    std::optional<MadeTask> run = {};  // The latest that RunSchedule made.
  };

  struct Ended {
    std::int64_t number;  // Later tasks have higher numbers.
    TaskRef task;
    Request request;  // All of it for a rerun, and at least its params for a follow-up.
  };

  // Tasks of one handler, with numbers from `first` to `last`.
  struct Group {
    std::string handler;
    bool has_requests;
    std::int64_t count;
    std::int64_t first;
    std::int64_t last;
  };

  struct NewTasks {
    std::shared_ptr<Pool> pool;
    std::shared_ptr<const Route> route;
    std::vector<Request> requests = {};
    std::vector<std::int64_t> followed = {};  // For follow-ups: the task that each one follows.
  };
  using Made = std::vector<absl::StatusOr<MadeTask>>;  // Each request's task, or its refusal.

  virtual ~JobStore() = default;

  // Whether it holds the durable pools' tasks, so that other replicas can finish its jobs.
  virtual bool is_shared() const = 0;
  virtual absl::StatusOr<Made> Insert(NewTasks tasks) = 0;

  virtual absl::StatusOr<LastTick> ReadLastTick(const Schedule& schedule) = 0;
  // With no `last`, the record stays as it is.
  virtual absl::Status CommitTick(const Schedule& schedule,
                                  const std::optional<LastTick>& last) = 0;

  // The routes whose ended tasks may owe follow-ups.
  virtual std::vector<std::shared_ptr<const Route>> ListOwing() = 0;
  // The oldest such tasks, at most `count`. An output past `largest_output` need not be readable.
  virtual absl::StatusOr<std::vector<Ended>> ReadOwing(const Route& route, std::int64_t count,
                                                       const std::set<std::string>& skipped_keys,
                                                       std::int64_t largest_output) = 0;
  virtual absl::Status CommitFollowUps(const std::vector<std::int64_t>& settled) = 0;

  // The tasks that match, have ended without success and have not been rerun, oldest first.
  virtual absl::StatusOr<std::vector<Group>> ListUnsuccessful(const TaskSelection& selection) = 0;
  virtual absl::StatusOr<std::vector<Ended>> ReadUnsuccessful(const TaskSelection& selection,
                                                              const Group& group) = 0;
  virtual absl::Status CommitReruns(const std::vector<std::int64_t>& rerun) = 0;

 protected:
  // For `Insert`: blocks until a task that was submitted to a pool is stored, or refused.
  static absl::StatusOr<MadeTask> AwaitAdmission(const absl::StatusOr<TaskRef>& task);
};

}  // namespace threadmill::service
