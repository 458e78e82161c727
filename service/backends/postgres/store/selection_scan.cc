#include "service/backends/postgres/store/selection_scan.h"

#include <algorithm>

#include "service/base/status.h"

namespace threadmill::service::postgres {
namespace {

constexpr std::int64_t kHighestNumber = std::numeric_limits<std::int64_t>::max() - 1;

constexpr const char* kNumbersLeft = R"(
SELECT min(number), max(number) FROM threadmill_tasks WHERE number BETWEEN @lowest AND @highest)";
constexpr const char* kNumberOfRequest = R"(
SELECT min(number + 0), max(number + 0) FROM threadmill_tasks
WHERE request_id = @request_id AND number + 0 BETWEEN @lowest AND @highest)";

}  // namespace

SelectionScan::SelectionScan(const TaskListing& listing, std::int64_t stretch_length,
                             std::int64_t after)
    : listing_(listing), stretch_length_(stretch_length) {
  const TaskSelection& selection = listing.selection;
  for (const auto& [state, name] : kTaskStates) {
    if (selection.states.empty() || selection.states.contains(state))
      states_.push_back(static_cast<int>(state));
  }
  if (!selection.ids.empty()) std::swap(lowest_, highest_);
  for (const std::string& id : selection.ids) {
    const std::optional<TaskKey> key = TaskKey::Parse(id);
    if (!key) continue;
    keys_.push_back(*key);
    lowest_ = std::min(lowest_, key->number);
    highest_ = std::max(highest_, key->number);
  }
  if (after > 0 && listing.newest_first) highest_ = std::min(highest_, after - 1);
  if (after > 0 && !listing.newest_first)
    lowest_ = std::max(lowest_, std::min(after, kHighestNumber) + 1);
}

absl::StatusOr<bool> SelectionScan::Next(Connection& connection) {
  if (lowest_ > highest_) return false;
  const std::string& request_id = listing_.selection.request_id;
  ASSIGN_OR_RETURN(const Rows rows,
                   connection.Run(request_id.empty() ? kNumbersLeft : kNumberOfRequest,
                                  {{"lowest", Bigint(lowest_)},
                                   {"highest", Bigint(highest_)},
                                   {"request_id", Bytea(request_id)}}));
  Row row = rows[0];
  first_ = lowest_ = row.Integer();
  last_ = highest_ = row.Integer();
  if (last_ == 0) return false;
  if (listing_.newest_first) {
    first_ = std::max(first_, last_ - stretch_length_ + 1);
    highest_ = first_ - 1;
  } else {
    last_ = std::min(last_, first_ + stretch_length_ - 1);
    lowest_ = last_ + 1;
  }
  return true;
}

Arguments SelectionScan::arguments() const {
  const TaskSelection& selection = listing_.selection;
  return {{"first", Bigint(first_)},
          {"last", Bigint(last_)},
          {"states", Bigints(states_)},
          {"pool", Bytea(selection.pool)},
          {"handler", Bytea(selection.handler)},
          {"key", Bytea(selection.key)},
          {"request_id", Bytea(selection.request_id)},
          {"reason", Bytea(selection.failure_reason)},
          {"after", Timestamp(selection.created_after)},
          {"before", Timestamp(selection.created_before)},
          {"any_id", Bigint(selection.ids.empty() ? 1 : 0)},
          {"numbers", Bigints(keys_, std::mem_fn(&TaskKey::number))},
          {"create_times", Timestamps(keys_, std::mem_fn(&TaskKey::create_time))}};
}

}  // namespace threadmill::service::postgres
