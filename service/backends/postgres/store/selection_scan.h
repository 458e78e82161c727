// Going through the stored tasks that a selection may match, a stretch of numbers at a time.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "service/backends/postgres/store/connection.h"
#include "service/backends/postgres/store/task_row.h"
#include "service/model/task_selection.h"

namespace threadmill::service::postgres {

// So no statement takes long, however many tasks there are and however few match.
class SelectionScan {
 public:
  // Whether a row matches. It needs `arguments`, and gives the planner no index to choose.
  static constexpr const char* kMatches = R"((state = ANY (@states) AND worth <> {EVICTED}
  AND (@pool = '' OR convert_to(pool, 'UTF8') = @pool)
  AND (@handler = '' OR convert_to(handler, 'UTF8') = @handler)
  AND (@key = '' OR key = @key)
  AND (@request_id = '' OR request_id = @request_id)
  AND (@reason = '' OR @reason = CASE state WHEN {CANCELLED} THEN 'CANCELLED'
                                            WHEN {EXPIRED} THEN 'QUEUE_TIMEOUT' ELSE failure_reason END)
  AND create_time > @after AND create_time < @before
  AND (@any_id = 1 OR (number, create_time) IN (SELECT * FROM unnest(@numbers, @create_times)))
) IS TRUE)";

  // It begins past the number `after`, unless that is 0.
  SelectionScan(const TaskListing& listing, std::int64_t stretch_length, std::int64_t after = 0);

  // Moves to the next stretch that has any task. Returns false at the end.
  absl::StatusOr<bool> Next(Connection& connection);
  // With `@first` and `@last`, the numbers of the stretch.
  Arguments arguments() const;

 private:
  const TaskListing listing_;
  const std::int64_t stretch_length_;
  std::vector<TaskKey> keys_;
  std::vector<int> states_;
  // The numbers that are left, and those of the stretch.
  std::int64_t lowest_ = 1;
  std::int64_t highest_ = std::numeric_limits<std::int64_t>::max();
  std::int64_t first_ = 0;
  std::int64_t last_ = 0;
};

}  // namespace threadmill::service::postgres
