#include "service/backends/postgres/store/fork_queries.h"

#include <algorithm>

#include "absl/strings/str_join.h"

namespace threadmill::service::postgres {
namespace {

Relative ReadRelative(const Row& row) {
  return {.key = TaskKey::Read(row),
          .state = ReadState(row),
          .lineage = Lineage::Decode(row.View("lineage")),
          .client = row.Bytes("client"),
          .is_cancelling = row.Boolean("is_cancelling"),
          .has_forked = row.Boolean("has_forked"),
          .output_size = row.Bigint("output_size")};
}

}  // namespace

void StoreForks(Connection& connection, std::span<const TaskMove> moves) {
  if (moves.empty()) return;
  const auto each = [moves](auto field) {
    return Array(moves, [&](const TaskMove& move) { return field(*move.task); });
  };
  connection.Add("store_forks",
                 {{"addresses", Array(moves, &TaskMove::address)},
                  {"start_times", each([](auto& task) { return task.snapshot.start_time; })},
                  {"thread_names", each([](auto& task) { return task.snapshot.thread_name; })},
                  {"handlers", each([](auto& task) {
                     return Text{absl::StrJoin(task.fork->Handlers(), " ")};
                   })},
                  {"plans", each([](auto& task) { return task.fork->Encode(); })}});
}

Pending<TakenFork> TakeForks(Connection& connection, const std::string& owner,
                             const std::set<std::string>& handlers, Duration lease,
                             std::int64_t most) {
  return connection.Query(
      "take_forks",
      {{"owner", Text{owner}},
       {"handlers", Array(handlers, [](const std::string& name) { return Text{name}; })},
       {"lease", lease},
       {"most", most}},
      [](const Row& row) {
        return TakenFork{row.Bigint("number"), row.Bytes("plan"), row.Boolean("was_owned")};
      });
}

Pending<std::int64_t> RenewForks(Connection& connection, const std::string& owner, Numbers numbers,
                                 Duration lease) {
  return connection.Query("renew_forks",
                          {{"owner", Text{owner}}, {"numbers", Array(numbers)}, {"lease", lease}},
                          ReadNumber);
}

Pending<std::int64_t> LockForks(Connection& connection, const std::string& owner, Numbers numbers) {
  return connection.Query("lock_forks", {{"owner", Text{owner}}, {"numbers", Array(numbers)}},
                          ReadNumber);
}

void GiveUpForks(Connection& connection, const std::string& owner) {
  connection.Add("give_up_forks", {{"owner", Text{owner}}});
}

void ReleaseHandlers(Connection& connection, std::span<const std::pair<std::int64_t, Text>> done) {
  if (done.empty()) return;
  connection.Add("release_handlers",
                 {{"numbers", Array(done, [](auto& each) { return each.first; })},
                  {"handlers", Array(done, [](auto& each) { return each.second; })}});
}

Pending<Relative> ReadRelatives(Connection& connection, Numbers numbers) {
  return connection.Query("read_relatives", {{"numbers", Array(numbers)}}, ReadRelative);
}

Pending<Relative> ReadChildren(Connection& connection, Numbers parents) {
  return connection.Query("read_children",
                          {{"parents", Array(parents)}, {"first", std::ranges::min(parents)}},
                          ReadRelative);
}

Pending<TaskRow> ReadChildOutcomes(Connection& connection, Numbers numbers) {
  return connection.Query("read_outcomes", {{"numbers", Array(numbers)}}, TaskRow::Read);
}

void ShowChildren(Connection& connection, const std::string& owner,
                  std::span<const std::pair<std::int64_t, Children>> parents) {
  connection.Add(
      "show_children",
      {{"owner", Text{owner}},
       {"numbers", Array(parents, [](auto& each) { return each.first; })},
       {"children", Array(parents, [](auto& each) { return Text{Children::Encode(each.second)}; })},
       {"progress", Array(parents, [](auto& each) { return each.second.progress().fraction; })},
       {"messages", Array(parents, [](auto& each) { return each.second.progress().message; })}});
}

void LockParents(Connection& connection, Numbers numbers) {
  connection.Add("lock_parents", {{"numbers", Array(numbers)}});
}

Pending<RowAddress> StoreRerunPlan(Connection& connection, RowAddress address, Lineage lineage,
                                   const std::string& plan) {
  const std::int64_t old_plan_size = std::exchange(lineage.plan_size, std::ssize(plan));
  return connection.Query("store_rerun_plan",
                          {{"address", address},
                           {"plan", plan},
                           {"old_plan_size", old_plan_size},
                           {"lineage", Text{lineage.Encode()}}},
                          [](const Row& row) { return *row.Address(); });
}

Pending<ResultGroup> DeleteForks(Connection& connection, Numbers numbers) {
  return connection.Query("delete_forks", {{"numbers", Array(numbers)}}, [](const Row& row) {
    return ResultGroup{row.Bytes("pool"),   row.Bytes("client"), ReadState(row), false,
                       row.Bigint("count"), row.Bigint("size")};
  });
}

}  // namespace threadmill::service::postgres
