// What forks need from a backend.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "service/backends/pool.h"
#include "service/model/fork_plan.h"

namespace threadmill::service {

// Storage only: it decides nothing. It keeps a child's result for as long as the parent has not
// ended. Here a fork's `then` counts as a child. For one thread; its calls may block.
class ForkStore {
 public:
  // A task that has forked, and has not ended.
  struct Parent {
    std::int64_t number;
    std::string id;
    Lineage lineage;
    std::shared_ptr<const std::string> plan;  // Encoded.
    std::string client = {};
  };

  // The result of a child that has just succeeded. It spares reading that back for the join.
  struct SmallResult {
    static constexpr std::int64_t kLargestOutput = kKiB;

    std::string id;
    std::string output;
  };

  // How a child stands.
  struct Child {
    std::int64_t parent = 0;
    int position = 0;
    std::int64_t number = 0;
    TaskState state = TaskState::kQueued;  // `kRefused` if it was not stored after all.
    bool has_forked = false;
    std::int64_t output_size = 0;
    std::shared_ptr<const SmallResult> result = {};  // It may be null for any child.
  };

  struct News {
    // Earlier news no longer holds. The parents that are still this server's come again.
    bool starts_over = false;
    std::vector<Parent> parents = {};  // Those that this server is now to look after.
    // All children of those parents, and other children that have ended or forked. Those that have
    // ended are in the order of their ends. The same news may come twice.
    std::vector<Child> children = {};
    std::vector<std::int64_t> cancelled = {};  // Parents.
    bool may_insert = true;
  };

  // A pool's tasks, whoever made them.
  struct Load {
    std::int64_t queued = 0;
    std::int64_t running = 0;
  };

  struct NewChild {
    std::shared_ptr<Pool> pool;
    std::shared_ptr<const Route> route;
    Request request;
    bool is_last_of_handler = false;  // Its fork has no more tasks of that handler to release.
  };

  // Of a task that has ended.
  struct Outcome {
    std::string id = {};  // Empty if the task is gone.
    TaskState state = TaskState::kSucceeded;
    std::optional<Failure> failure = {};
    std::string output = {};
    std::string rerun_plan = {};  // Encoded, if it forked and did not succeed.
  };

  struct End {
    std::int64_t parent;
    Children children;
    Outcome outcome;  // With no id. A cancelled parent has no failure here.
  };

  virtual ~ForkStore() = default;

  virtual bool is_shared() const = 0;
  // `pools` are this backend's. Call it again within `kPollInterval`, if the store is shared.
  virtual absl::StatusOr<News> Read(const Pools& pools) = 0;
  // For a new parent: keeps the pools of its plan open through a drain, if the store needs that.
  virtual void ReservePools(std::int64_t /*parent*/, const ForkPlan& /*plan*/,
                            const Pools& /*pools*/) {}
  virtual absl::StatusOr<Load> ReadLoad(Pool& pool) = 0;
  // In the order of `numbers`.
  virtual absl::StatusOr<std::vector<Outcome>> ReadOutcomes(
      std::span<const std::int64_t> numbers) = 0;

  // If one of these four fails, the next news starts over.
  // Stores children, however full their pools are. Gives each one's number, or its refusal.
  virtual absl::StatusOr<std::vector<absl::StatusOr<std::int64_t>>> Insert(
      std::vector<NewChild> children) = 0;
  virtual absl::Status Cancel(std::span<const std::int64_t> children) = 0;
  virtual absl::Status ShowCounts(std::span<const std::pair<std::int64_t, Children>> parents) = 0;
  virtual absl::Status EndParents(std::vector<End> ends) = 0;
};

}  // namespace threadmill::service
