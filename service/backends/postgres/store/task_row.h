// A task as it stood in the database at one instant.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <tuple>

#include "absl/time/time.h"
#include "service/backends/postgres/store/values.h"
#include "service/model/fork_plan.h"
#include "service/model/request.h"
#include "service/model/task_handle.h"

namespace threadmill::service::postgres {

// The time keeps an id from naming another task in a database that was emptied or restored.
struct TaskKey {
  static constexpr const char* kPrefix = "pg-";
  static std::optional<TaskKey> Parse(const std::string& id);
  static TaskKey Read(const Row& row);
  std::string ToId() const;
  bool operator<(const TaskKey& other) const {
    return std::tie(number, create_time) < std::tie(other.number, other.create_time);
  }

  std::int64_t number = 0;
  absl::Time create_time = {};
};

struct TaskRow {
  // Reads those of the columns that the statement has.
  static TaskRow Read(const Row& row);

  TaskState state() const { return snapshot.state; }
  // Of its latest attempt, among all, also those that do not count.
  int attempt_number() const;

  TaskKey key = {};
  std::string pool = {};
  Request request = {};
  TaskHandle::Snapshot snapshot = {};
  std::string output = {};
  std::string log = {};
  bool lacks_result = false;  // Its output and log were not read.
  bool lacks_params = false;
  bool has_just_lost_lease = false;
  std::shared_ptr<const ForkPlan> fork = {};  // With which its attempt has just ended.

  RowAddress claimed_at = {};  // Where its claim left the row.
  // The rest are columns of threadmill_queue. sql/schema.sql describes them.
  absl::Time due_time = {};
  std::optional<absl::Time> expire_time = {};
  std::int64_t size = 0;
  std::int64_t lease = 0;
  int lost_lease_count = 0;
  bool is_submitted = false;       // Its state is 'submitted', which `snapshot` shows as SCHEDULED.
  bool is_unsent = false;          // Its worker_connection is 0.
  bool is_waiting_parent = false;  // Its lease is 0.
  bool is_cancelling = false;
  bool is_awaited = false;
  bool is_fair = false;
  std::optional<bool> has_follow_up = {};
};

// For the column of that name.
TaskState ReadState(const Row& row);

}  // namespace threadmill::service::postgres
