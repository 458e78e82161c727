#include "service/backends/postgres/store/selection_scan.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace threadmill::service::postgres {
namespace {

constexpr std::int64_t kHighestNumber = std::numeric_limits<std::int64_t>::max() - 1;

}  // namespace

SelectionScan::SelectionScan(Connection& connection, const TaskListing& listing,
                             std::int64_t stretch_length, std::int64_t after)
    : connection_(connection), listing_(listing), stretch_length_(stretch_length) {
  const TaskSelection& selection = listing.selection;
  for (const auto& [state, name] : kTaskStates) {
    const bool is_wanted = selection.states.empty() || selection.states.contains(state);
    if (is_wanted && state <= TaskState::kExpired) states_.push_back({name});
    if (is_wanted && state == TaskState::kScheduled) states_.push_back({"submitted"});
  }
  if (!selection.ids.empty()) std::swap(left_.first, left_.last);
  for (const std::string& id : selection.ids) {
    const std::optional<TaskKey> key = TaskKey::Parse(id);
    if (!key) continue;
    keys_.push_back(*key);
    left_ = {std::min(left_.first, key->number), std::max(left_.last, key->number)};
  }
  if (after > 0 && listing.newest_first) left_.last = std::min(left_.last, after - 1);
  if (after > 0 && !listing.newest_first)
    left_.first = std::max(left_.first, std::min(after, kHighestNumber) + 1);
}

absl::StatusOr<bool> SelectionScan::Next() {
  if (left_.first > left_.last) return false;
  const std::string& request_id = listing_.selection.request_id;
  const std::int64_t parent = Lineage::NumberInTaskId(listing_.selection.parent_id);
  auto range = connection_.Query(
      parent != 0          ? "read_child_range"
      : request_id.empty() ? "read_number_range"
                           : "read_request_id_range",
      {{"first", left_.first},
       {"last", left_.last},
       {"request_id", request_id},
       {"parent", parent}},
      [](const Row& row) { return Range{row.Bigint("first"), row.Bigint("last")}; });
  ASSIGN_OR_RETURN(left_, range.GetOne());
  if (left_.last == 0) return false;
  stretch_ = left_;
  if (listing_.newest_first) {
    stretch_.first = std::max(left_.first, left_.last - stretch_length_ + 1);
    left_.last = stretch_.first - 1;
  } else {
    stretch_.last = std::min(left_.last, left_.first + stretch_length_ - 1);
    left_.first = stretch_.last + 1;
  }
  return true;
}

Pending<TaskRow> SelectionScan::List(std::int64_t most) {
  const std::string& pool = listing_.selection.pool;
  const bool is_name = std::ranges::all_of(pool, absl::ascii_isgraph);
  Arguments all = arguments();
  all.insert(all.end(), {{"most", most}, {"counted_pool", Text{is_name ? pool : ""}}});
  return connection_.Query(listing_.newest_first ? "list_newest_first" : "list_oldest_first",
                           std::move(all), TaskRow::Read);
}

Pending<TaskKey> SelectionScan::FindUnfinished() {
  return connection_.Query("find_unfinished", arguments(), TaskKey::Read);
}

Pending<TaskRow> SelectionScan::DiscardUnstarted() {
  return connection_.Query("discard_unstarted", arguments(), TaskRow::Read);
}

Pending<JobStore::Group> SelectionScan::GroupUnsuccessful() {
  return connection_.Query("group_unsuccessful", arguments(), [](const Row& row) {
    return JobStore::Group{row.Bytes("handler"), row.Boolean("has_requests"), row.Bigint("count"),
                           row.Bigint("first"), row.Bigint("last")};
  });
}

Pending<TaskRow> SelectionScan::ReadUnsuccessful(const JobStore::Group& group) {
  stretch_ = {group.first, group.last};
  listing_.selection.handler = group.handler;
  Arguments all = arguments();
  all.insert(all.end(), {{"count", JobStore::kBatchCount}, {"most_bytes", JobStore::kBatchBytes}});
  return connection_.Query("read_unsuccessful", std::move(all), TaskRow::Read);
}

Arguments SelectionScan::arguments() const {
  const TaskSelection& selection = listing_.selection;
  return {{"first", stretch_.first},
          {"last", stretch_.last},
          {"states", Array(states_)},
          {"pool", selection.pool},
          {"handler", selection.handler},
          {"client", selection.client},
          {"key", selection.key},
          {"request_id", selection.request_id},
          {"reason", selection.failure_reason},
          {"parent_id", selection.parent_id},
          {"lacks_parent", selection.lacks_parent},
          {"is_waiting_parent", selection.is_waiting_parent},
          {"created_after", selection.created_after},
          {"created_before", selection.created_before},
          {"rerun_of", selection.rerun_of},
          {"has_any_id", selection.ids.empty()},
          {"numbers", Array(keys_, &TaskKey::number)},
          {"create_times", Array(keys_, &TaskKey::create_time)}};
}

}  // namespace threadmill::service::postgres
