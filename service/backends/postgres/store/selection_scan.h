// The statements of sql/selections.sql, which go through the tasks that a selection matches.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "service/backends/postgres/store/connection.h"
#include "service/backends/postgres/store/task_row.h"
#include "service/jobs/job_store.h"
#include "service/model/task_selection.h"

namespace threadmill::service::postgres {

// It takes a stretch of task numbers at a time. So no statement takes long, however many tasks
// there are and however few match.
class SelectionScan {
 public:
  // It begins past the number `after`, unless that is 0.
  SelectionScan(Connection& connection, const TaskListing& listing, std::int64_t stretch_length,
                std::int64_t after = 0);

  // Moves to the next stretch that has any task. Returns false at the end.
  absl::StatusOr<bool> Next();

  // These are for the tasks in the stretch.
  Pending<TaskRow> List(std::int64_t most);
  // Lowest number first, and without those that are being cancelled.
  Pending<TaskKey> FindUnfinished();
  // Deletes those that have never started and whose results nobody could ask for. Gives them as
  // they were, with only their pools, handlers, states and sizes.
  Pending<TaskRow> DiscardUnstarted();
  Pending<JobStore::Group> GroupUnsuccessful();

  // The next batch of a group, whatever the stretch.
  Pending<TaskRow> ReadUnsuccessful(const JobStore::Group& group);

 private:
  struct Range {
    std::int64_t first = 1;
    std::int64_t last = std::numeric_limits<std::int64_t>::max();
  };

  Arguments arguments() const;

  Connection& connection_;
  TaskListing listing_;
  const std::int64_t stretch_length_;
  std::vector<TaskKey> keys_;
  std::vector<Text> states_;
  Range left_;
  Range stretch_;
};

}  // namespace threadmill::service::postgres
