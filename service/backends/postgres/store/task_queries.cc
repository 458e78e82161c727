#include "service/backends/postgres/store/task_queries.h"

#include <array>

#include "service/base/text.h"
#include "service/model/attempt_history.h"

namespace threadmill::service::postgres {
namespace {

Text StateOf(const TaskRow& task) { return {service::NameOf(task.state())}; }

// An array of `field` for the task of each move.
template <typename F>
Value TaskArray(std::span<const TaskMove> moves, F field) {
  return Array(moves, [&](const TaskMove& move) -> decltype(auto) {
    return std::invoke(field, *move.task);
  });
}

template <typename T>
Value SnapshotArray(std::span<const TaskMove> moves, T TaskHandle::Snapshot::* field) {
  return TaskArray(moves, [field](const TaskRow& task) -> auto& { return task.snapshot.*field; });
}

}  // namespace

Text NameOf(EvictionOrder eviction_class) {
  static constexpr std::array kNames = {"too_large", "delivered", "undelivered", "unsuccessful",
                                        "evicted"};
  return {kNames.at(static_cast<std::size_t>(eviction_class))};
}

Pending<DatabaseTime> ReadClock(Connection& connection) {
  return connection.Query("read_clock", {}, [](const Row& row) {
    return DatabaseTime{*row.Time("transaction_time"), *row.Time("clock_time")};
  });
}

Pending<std::int64_t> DrawNumbers(Connection& connection, std::int64_t count) {
  return connection.Query("draw_numbers", {{"count", count}}, ReadNumber);
}

Pending<RequestIdRow> ReadRequestIds(Connection& connection, std::span<const std::string> ids) {
  return connection.Query("read_request_ids", {{"request_ids", Array(ids)}}, [](const Row& row) {
    return RequestIdRow{
        {row.Bytes("request_id"), row.Bytes("client")},
        TaskKey::Read(row),
        row.Has("fingerprint") ? std::optional(row.Bytes("fingerprint")) : std::nullopt};
  });
}

Pending<std::int64_t> TakeRequestIds(Connection& connection,
                                     std::span<const NewTask* const> tasks) {
  return connection.Query(
      "take_request_ids",
      {{"numbers", Array(tasks, &NewTask::number)},
       {"request_ids", Array(tasks, [](auto* task) { return task->request->request_id; })},
       {"clients", Array(tasks, [](auto* task) { return Text{task->request->client()}; })},
       {"fingerprints", Array(tasks, &NewTask::fingerprint)}},
      ReadNumber);
}

Arguments ArgumentsOf(const std::string& pool, std::span<const NewTask* const> tasks) {
  const auto each = [tasks](auto field) {
    return Array(tasks, [&](const NewTask* task) -> decltype(auto) {
      return std::invoke(field, *task->request);
    });
  };
  const auto is_awaited = [](const Request& request) {
    return EvictionOrderOf(request) == EvictionOrder::kDelivered;
  };
  const auto parent_of = [](const Request& request) {
    const Lineage& lineage = request.lineage();
    return lineage.has_parent() ? std::optional(lineage.parent_number()) : std::nullopt;
  };
  return {
      {"pool", Text{pool}},
      {"numbers", Array(tasks, &NewTask::number)},
      {"has_follow_up", Array(tasks, &NewTask::has_follow_up)},
      {"delays", each(&Request::delay)},
      {"sizes", each(&Request::size)},
      {"timeouts", each(&Request::timeout)},
      {"queue_timeouts", each(&Request::queue_timeout)},
      {"priorities", each(&Request::priority)},
      {"is_awaited", each(is_awaited)},
      {"handlers", each([](auto& r) { return Text{r.handler}; })},
      {"clients", each([](auto& r) { return Text{r.client()}; })},
      {"rerun_ofs", each([](auto& r) { return Text{r.origin ? r.origin->rerun_of : ""}; })},
      {"traceparents", each([](auto& r) { return Text{r.trace() ? r.trace()->ToString() : ""}; })},
      {"parents", each(parent_of)},
      {"lineages", each([](auto& r) { return Text{r.lineage().Encode()}; })},
      {"keys", each(&Request::key)},
      {"request_ids", each(&Request::request_id)},
      {"content_types", each(&Request::content_type)},
      {"params", each([](auto& r) { return EncodeParams(r.params); })},
      {"payloads", each(&Request::payload)}};
}

void InsertTasks(Connection& connection, const std::string& pool, bool is_fair,
                 std::span<const NewTask* const> tasks) {
  Arguments arguments = ArgumentsOf(pool, tasks);
  arguments.push_back({"is_fair", is_fair});
  connection.Add("insert_tasks", std::move(arguments));
}

Pending<TaskRow> ReadTasks(Connection& connection, Numbers numbers, std::int64_t largest) {
  return connection.Query("read_tasks", {{"numbers", Array(numbers)}, {"largest", largest}},
                          TaskRow::Read);
}

Pending<TaskRow> ReadRequest(Connection& connection, std::int64_t number) {
  return connection.Query("read_request", {{"number", number}}, TaskRow::Read);
}

Pending<std::int64_t> FindChanged(Connection& connection, std::span<const TaskRow* const> seen) {
  return connection.Query(
      "find_changed",
      {{"numbers", Array(seen, [](auto* task) { return task->key.number; })},
       {"states", Array(seen, [](auto* task) { return StateOf(*task); })},
       {"attempt_counts", Array(seen, [](auto* task) { return task->snapshot.attempt_count; })}},
      ReadNumber);
}

Pending<std::int64_t> FindDue(Connection& connection, std::int64_t most) {
  return connection.Query("find_due", {{"most", most}}, ReadNumber);
}

Pending<std::optional<Duration>> ReadNextDue(Connection& connection) {
  return connection.Query("read_next_due", {}, [](const Row& row) -> std::optional<Duration> {
    if (!row.Has("next_time")) return std::nullopt;
    return absl::ToChronoNanoseconds(*row.Time("next_time") - *row.Time("transaction_time"));
  });
}

Pending<LockedTask> LockTasks(Connection& connection, Numbers numbers) {
  return connection.Query("lock_tasks", {{"numbers", Array(numbers)}}, [](const Row& row) {
    return LockedTask{row.Address(), TaskRow::Read(row)};
  });
}

void RequestCancel(Connection& connection, std::span<const RowAddress> addresses) {
  if (!addresses.empty()) connection.Add("request_cancel", {{"addresses", Array(addresses)}});
}

void RequeueTasks(Connection& connection, std::span<const TaskMove> moves) {
  if (moves.empty()) return;
  using Snapshot = TaskHandle::Snapshot;
  connection.Add("requeue_tasks",
                 {{"addresses", Array(moves, &TaskMove::address)},
                  {"states", TaskArray(moves, StateOf)},
                  {"due_times", TaskArray(moves, &TaskRow::due_time)},
                  {"start_times", SnapshotArray(moves, &Snapshot::start_time)},
                  {"attempt_counts", SnapshotArray(moves, &Snapshot::attempt_count)},
                  {"lost_lease_counts", TaskArray(moves, &TaskRow::lost_lease_count)},
                  {"is_fair", TaskArray(moves, &TaskRow::is_fair)},
                  {"has_follow_up", TaskArray(moves, &TaskRow::has_follow_up)},
                  {"thread_names", SnapshotArray(moves, &Snapshot::thread_name)}});
}

void EndTasks(Connection& connection, std::span<const TaskMove> moves) {
  if (moves.empty()) return;
  using Snapshot = TaskHandle::Snapshot;
  const Value addresses = Array(moves, &TaskMove::address);
  connection.Add(
      "insert_results",
      {{"addresses", addresses},
       {"sizes", Array(moves, &TaskMove::size)},
       {"eviction_classes", Array(moves, [](auto& move) { return NameOf(move.eviction_class); })},
       {"owes_follow_up", Array(moves, &TaskMove::owes_follow_up)},
       {"keeps_request", Array(moves, &TaskMove::keeps_request)},
       {"states", TaskArray(moves, StateOf)},
       {"start_times", SnapshotArray(moves, &Snapshot::start_time)},
       {"end_times", SnapshotArray(moves, &Snapshot::end_time)},
       {"attempt_counts", SnapshotArray(moves, &Snapshot::attempt_count)},
       {"thread_names", SnapshotArray(moves, &Snapshot::thread_name)},
       {"outputs", TaskArray(moves, &TaskRow::output)}});
  connection.Add("delete_from_queue", {{"addresses", addresses}});
}

void StoreAttempts(Connection& connection, std::vector<const TaskRow*> tasks) {
  // These two states say why by themselves.
  const auto failure = [](const TaskRow* task) -> const Failure* {
    const bool is_implied =
        task->state() == TaskState::kCancelled || task->state() == TaskState::kExpired;
    return task->snapshot.failure && !is_implied ? &*task->snapshot.failure : nullptr;
  };
  std::erase_if(tasks, [&](const TaskRow* task) {
    const OutputExtent& extent = task->snapshot.output;
    return !failure(task) && extent.log_end == 0 && !extent.progress && !extent.history;
  });
  if (tasks.empty()) return;
  const auto of_failure = [&](auto field) {
    return Array(tasks, [&](const TaskRow* task) {
      return failure(task) ? field(*failure(task)) : decltype(field(Failure()))();
    });
  };
  const auto of_extent = [&](auto field) {
    return Array(tasks, [&](const TaskRow* task) { return field(task->snapshot.output); });
  };
  connection.Add(
      "store_attempts",
      {{"numbers", Array(tasks, [](auto* task) { return task->key.number; })},
       {"logs", Array(tasks, &TaskRow::log)},
       {"log_ends", of_extent([](auto& e) { return e.log_end; })},
       {"histories", of_extent([](auto& e) { return EncodeHistory(e.history); })},
       {"children", of_extent([](auto& e) { return Text{Children::Encode(e.children)}; })},
       {"progress", of_extent([](auto& e) {
          return e.progress ? std::optional(e.progress->fraction) : std::nullopt;
        })},
       {"progress_messages",
        of_extent([](auto& e) { return e.progress.value_or(Progress()).message; })},
       {"failure_reasons", of_failure([](const Failure& f) { return Text{f.ReasonName()}; })},
       {"failure_messages", of_failure([](const Failure& f) { return Shortened(f.message); })},
       {"failure_codes", of_failure([](const Failure& f) { return f.code; })}});
}

}  // namespace threadmill::service::postgres
