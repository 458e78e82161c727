// Which tasks a listing or an operation in bulk is for.

#pragma once

#include <set>
#include <string>
#include <vector>

#include "service/model/task_handle.h"

namespace threadmill::service {

// Whether a task of `owner` exists for `caller`. The operator, whose name is empty, sees all tasks.
inline bool MaySee(const std::string& caller, const std::string& owner) {
  return caller.empty() || caller == owner;
}

enum class BulkAction : std::uint8_t { kCancel, kWake };

// A task matches if it meets every field that is not empty.
struct TaskSelection {
  bool operator==(const TaskSelection&) const = default;

  bool Matches(const TaskHandle& task) const {
    const auto is = [](const std::string& wanted, const std::string& value) {
      return wanted.empty() || wanted == value;
    };
    const auto reason = [&task] {
      const std::optional<Failure> failure = task.snapshot().failure;
      return failure ? failure->ReasonName() : "";
    };
    return is(pool, task.pool_name()) && is(handler, task.request().handler) &&
           is(client, task.request().client()) && is(key, task.request().key) &&
           is(request_id, task.request().request_id) &&
           is(parent_id, task.request().lineage().parent_id) &&
           !(lacks_parent && task.request().lineage().has_parent()) &&
           (!is_waiting_parent ||
            (task.state() == TaskState::kRunning && task.snapshot().output.children)) &&
           (states.empty() || states.contains(task.state())) &&
           task.create_time() > created_after && task.create_time() < created_before &&
           (ids.empty() || ids.contains(task.id())) &&
           (rerun_of.empty() ||
            (task.request().origin && task.request().origin->rerun_of == rerun_of)) &&
           (failure_reason.empty() || failure_reason == reason());
  }

  TaskSelection WaitingParents() const {
    TaskSelection parents = *this;
    parents.is_waiting_parent = true;
    if (states.empty()) parents.states = {TaskState::kRunning};
    return parents;
  }

  std::set<std::string> ids = {};
  std::string pool = {};
  std::string handler = {};
  std::set<TaskState> states = {};
  std::string key = {};
  std::string request_id = {};
  std::string failure_reason = {};
  absl::Time created_after = absl::InfinitePast();
  absl::Time created_before = absl::InfiniteFuture();
  std::string parent_id = {};
  bool lacks_parent = false;
  bool is_waiting_parent = false;  // It has forked, and has not ended.
  std::string rerun_of = {};
  std::string client = {};
};

// A task that the server has made by itself.
struct MadeTask {
  std::string id;
  absl::Time create_time;
};

// The task that was made later, or `first` if both were made at once.
inline std::optional<MadeTask> Later(const std::optional<MadeTask>& first,
                                     const std::optional<MadeTask>& second) {
  return second && (!first || second->create_time > first->create_time) ? second : first;
}

struct RerunResult {
  static constexpr std::size_t kMostListed = 1000;

  void Add(const absl::StatusOr<MadeTask>& task) {
    if (!task.ok()) return Refuse(task.status(), 1);
    ++count;
    if (first_tasks.size() < kMostListed) first_tasks.push_back(*task);
  }
  // A want of room is kept before any other refusal, since it says that a repeat may do more.
  void Refuse(const absl::Status& why, std::int64_t tasks) {
    refused += tasks;
    if (tasks > 0 &&
        (refusal.ok() || (absl::IsResourceExhausted(why) && !absl::IsResourceExhausted(refusal))))
      refusal = why;
  }

  std::int64_t count = 0;
  std::int64_t refused = 0;
  absl::Status refusal;
  std::vector<MadeTask> first_tasks;
};

struct TaskListing {
  TaskSelection selection = {};
  bool newest_first = false;
};

}  // namespace threadmill::service
