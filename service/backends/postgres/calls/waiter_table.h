// The calls on this replica that wait for stored tasks to end.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "service/backends/postgres/calls/result_reader.h"
#include "service/backends/postgres/calls/stored_task.h"
#include "service/backends/postgres/store/connection.h"

namespace threadmill::service::postgres {

struct Lookup {
  std::shared_ptr<StoredTask> task;
  TaskKey key;
  bool is_repeat = false;  // Of a request, which finds a task even if its result is evicted.
};

// There are no more of them than open calls and stream items. They go on waiting through an outage.
// It belongs to one thread.
class WaiterTable {
 public:
  WaiterTable(Connection& connection, ResultReader& results)
      : connection_(connection), results_(results) {}

  // Shows `row` to `task`, and follows it from there if it wants that.
  void Add(const std::shared_ptr<StoredTask>& task, const std::shared_ptr<const TaskRow>& row);
  // Reads each task and shows it, or refuses.
  void Load(std::span<const Lookup> lookups);

  // Shows `row` to those who follow it.
  void Update(const std::shared_ptr<const TaskRow>& row);
  // Reads again those of the tasks that anyone follows.
  void Refresh(const std::vector<std::int64_t>& numbers);
  // Finds what has changed with no hint, and asks for the output of the tasks that are watched.
  // Returns whether any was not watched before. It asks the database even if nobody waits.
  absl::StatusOr<bool> Poll();
  // Sends away the followers of unfinished tasks for which `should_leave` is true. A cancel
  // stays, since its task is about to end.
  void Dismiss(const std::function<bool(const TaskRow&)>& should_leave);

 private:
  using RowsByNumber = absl::flat_hash_map<std::int64_t, std::shared_ptr<const TaskRow>>;

  struct Entry {
    std::shared_ptr<const TaskRow> row;
    std::vector<std::weak_ptr<StoredTask>> tasks;
    bool is_new = true;  // Since the last poll.
  };

  absl::StatusOr<RowsByNumber> Read(const std::vector<std::int64_t>& numbers);
  void Refuse(std::int64_t number, const absl::Status& refusal);

  Connection& connection_;
  ResultReader& results_;
  absl::flat_hash_map<std::int64_t, Entry> entries_;
};

}  // namespace threadmill::service::postgres
