#include "service/cli/render/describe.h"

#include <array>
#include <map>

#include <google/protobuf/util/time_util.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "service/base/text.h"
#include "service/base/units.h"
#include "service/cli/render/arguments.h"

namespace threadmill::service {
namespace {

using google::protobuf::util::TimeUtil;

std::string TimeOf(google::protobuf::Timestamp time) {
  if (time.seconds() == 0) return "";
  time.clear_nanos();
  return TimeUtil::ToString(time);
}

// These two are for a task or an attempt.
std::string RunTime(const auto& task) {
  if (!task.has_start_time() || !task.has_end_time()) return "";
  return FormatElapsed(std::chrono::microseconds(
      TimeUtil::DurationToMicroseconds(task.end_time() - task.start_time())));
}

std::string FailureOf(const auto& task) {
  if (!task.has_failure()) return "";
  return absl::StrCat(task.failure().message(), " (", task.failure().reason(), ")");
}

// Leaves out those with no value.
std::string Fields(const std::vector<Table::Row>& fields) {
  Table table("<<");
  for (const Table::Row& field : fields) {
    if (!field.back().empty()) table.Add(field);
  }
  return table.Take();
}

std::string SettingOf(const PoolSetting& setting, const v1::PoolSettings& settings) {
  using enum PoolSetting::Type;
  if (const auto* field = WireField(setting); setting.type == kChoice) {
    return Word(*field->enum_type(),
                v1::PoolSettings::GetReflection()->GetEnumValue(settings, field));
  }
  const std::int64_t value = FromWire(setting, settings).value_or(0);
  return setting.may_be_none && value == 0 ? "" : FormatSetting(setting, value);
}

std::string ParamsOf(const v1::SubmitRequest& request) {
  std::vector<std::string> params;
  for (const auto& param : request.params())
    params.push_back(param.first + "=" + Quoted(param.second));
  std::ranges::sort(params);
  return absl::StrJoin(params, " ");
}

// With those that were lost or were probes, which `attempt_count` leaves out.
std::string AttemptCount(const v1::Task& task) {
  const int ended = task.attempts().empty() ? 0 : task.attempts().rbegin()->number();
  const int made = ended + (task.state() == v1::TASK_STATE_RUNNING && !task.has_children() ? 1 : 0);
  if (made <= task.attempt_count()) return std::to_string(task.attempt_count());
  return absl::StrCat(made, " (", task.attempt_count(), " counted)");
}

std::string AttemptTable(const v1::Task& task) {
  if (task.attempts().empty()) return "";
  Table table("><><<");
  table.Add({"ATTEMPT", "STARTED", "RUN TIME", "INSTANCE", "RESULT"});
  for (const v1::Attempt& attempt : task.attempts()) {
    table.Add({std::to_string(attempt.number()), TimeOf(attempt.start_time()), RunTime(attempt),
               attempt.instance(), attempt.has_failure() ? FailureOf(attempt) : "succeeded"});
  }
  return "\n" + table.Take();
}

}  // namespace

std::string Outcome(const v1::Task& task) {
  return OneLine(Word(task.state()) + (task.has_failure() ? ": " : "") + FailureOf(task) +
                 (task.evicted() ? " earlier, and its result is no longer retained" : ""));
}

std::string ChildrenOf(const v1::Task& task) {
  if (!task.has_children()) return "";
  const v1::Children& children = task.children();
  return absl::StrCat(
      children.succeeded(), " of ", children.total(), " succeeded",
      children.failed() > 0 ? absl::StrCat(", ", children.failed(), " failed") : "");
}

std::string Details(const v1::Task& task) {
  const std::string fields =
      Fields({{"id", task.id()},
              {"state", Word(task.state())},
              {"failure", FailureOf(task)},
              {"progress", task.has_progress() && !HasSucceeded(task)
                               ? absl::StrFormat("%.0f%% %s", 100 * task.progress().fraction(),
                                                 task.progress().message())
                               : ""},
              {"handler", task.handler()},
              {"pool", task.pool()},
              {"thread", task.thread_name()},
              {"request id", task.request_id()},
              {"client", task.client()},
              {"key", task.key()},
              {"rerun of", task.rerun_of()},
              {"parent", task.parent_id()},
              {"children", ChildrenOf(task)},
              {"params", ParamsOf(task.request())},
              {"payload", task.has_request() ? Quoted(task.request().payload()) : ""},
              {"attempts", AttemptCount(task)},
              {"created", TimeOf(task.create_time())},
              {"due", TimeOf(task.due_time())},
              {"started", TimeOf(task.start_time())},
              {"ended", TimeOf(task.end_time())},
              {"run time", RunTime(task)},
              {"output", HasEnded(task) ? Count(task.output_size(), "byte") : ""}});
  return fields + AttemptTable(task) +
         (task.log().empty() ? "" : "\nlog:\n" + Printable(task.log()));
}

Table TableOfTasks() {
  Table table("<<<<<>><");
  table.Add({"ID", "STATE", "HANDLER", "POOL", "CREATED", "ATTEMPTS", "RUN TIME", "FAILURE"});
  return table;
}

Table::Row TaskRow(const v1::Task& task) {
  return {task.id(),     Word(task.state()),         task.handler(),
          task.pool(),   TimeOf(task.create_time()), std::to_string(task.attempt_count()),
          RunTime(task), task.failure().reason()};
}

std::string StateOf(const v1::PoolStats& pool) {
  return pool.settings().paused() ? "paused" : Word(pool.run_state());
}

std::string CapacityOf(const v1::PoolStats& pool) {
  const std::int64_t capacity = pool.settings().queue_capacity();
  return capacity < 0 ? "unbounded" : std::to_string(capacity);
}

std::string MaxSizeOf(const v1::PoolStats& pool) {
  const int most = pool.settings().max_size();
  return most == kNoMaxSize ? "unbounded" : std::to_string(most);
}

std::string PoolTable(const google::protobuf::RepeatedPtrField<v1::PoolStats>& pools) {
  using std::to_string;
  Table table("<<>>>>>>>><");
  table.Add({"POOL", "STATE", "ACTIVE", "THREADS", "LARGEST", "CORE/MAX", "QUEUE", "SCHEDULED",
             "COMPLETED", "REJECTED", "HANDLERS"});
  for (const v1::PoolStats& pool : pools) {
    table.Add({pool.name(), StateOf(pool), to_string(pool.active_count()),
               to_string(pool.pool_size()), to_string(pool.largest_pool_size()),
               absl::StrCat(pool.settings().core_size(), "/", MaxSizeOf(pool)),
               absl::StrCat(pool.queue_depth(), "/", CapacityOf(pool)),
               to_string(pool.scheduled_task_count()), to_string(pool.completed_task_count()),
               to_string(pool.rejected_task_count()), absl::StrJoin(pool.handlers(), ",")});
  }
  return table.Take();
}

std::string LimitsOf(const v1::PoolStats& pool) {
  std::vector<std::string> parts;
  if (pool.settings().adaptive()) parts.push_back(absl::StrCat("adaptive limit ", pool.limit()));
  for (const PoolSetting& setting : AllPoolSettings()) {
    const std::string value = setting.may_be_none ? SettingOf(setting, pool.settings()) : "";
    const bool is_default =
        setting.name == std::string("prefetch") && pool.settings().prefetch() == kMostPrefetch;
    if (!value.empty() && !is_default) parts.push_back(absl::StrCat(setting.name, " ", value));
  }
  for (const std::string& name : pool.held_handlers()) parts.push_back(OneLine(name) + " is held");
  return absl::StrJoin(parts, ", ");
}

std::vector<std::string> DescribeAdmissions(const v1::PoolStats& pool) {
  // In the order of `v1::Verdict`.
  static constexpr std::array kVerbs = {"", "starts", "is queued", "is refused", "fails"};
  std::map<std::string, std::vector<std::string>> handlers_by_text;
  for (const v1::Admission& each : pool.admissions()) {
    if (each.verdict() == v1::VERDICT_STARTS || !v1::Verdict_IsValid(each.verdict())) continue;
    const std::string text =
        absl::StrCat(kVerbs.at(each.verdict()), " (", each.reason(), "). ", each.message());
    handlers_by_text[text].push_back(each.handler());
  }
  std::vector<std::string> lines;
  for (const auto& [text, handlers] : handlers_by_text) {
    const std::string whose = std::ssize(handlers) == pool.admissions_size()
                                  ? ""
                                  : "for " + absl::StrJoin(handlers, ", ") + " ";
    lines.push_back(OneLine(absl::StrCat("a new task ", whose, text)));
  }
  return lines;
}

std::string HandlerTable(const google::protobuf::RepeatedPtrField<v1::Handler>& handlers) {
  const auto is_function = [](const v1::Handler& each) { return !each.app().empty(); };
  Table table("<<<<<");
  table.Add({"HANDLER", "POOL", "KIND", "PARAMS",
             std::ranges::any_of(handlers, is_function) ? "ARGUMENTS" : ""});
  const auto describe = [](std::string* text, const v1::Param& param) {
    absl::StrAppend(text, param.name(), param.required() ? "" : "=", param.default_value());
  };
  for (const v1::Handler& each : handlers) {
    table.Add({each.name(), each.pool(), each.kind(), absl::StrJoin(each.params(), " ", describe),
               DescribeArguments(each.input_schema())});
  }
  return table.Take();
}

std::string LoadOf(const v1::Worker& worker) {
  return absl::StrCat(worker.running_task_count(), "/", worker.slot_count());
}

std::string WorkerTable(const google::protobuf::RepeatedPtrField<v1::Worker>& workers) {
  const bool has_remote = std::ranges::any_of(workers, IsRemoteWorker);
  Table table("<><<>><<>");
  const auto add = [&table](Table::Row row, bool with_remote, const Table::Row& remote) {
    if (with_remote) row.insert(row.end(), remote.begin(), remote.end());
    table.Add(std::move(row));
  };
  add({"HANDLER", "PID", "READY", "STARTED", "TASKS", "RESIDENT"}, has_remote,
      {"HOST", "VERSION", "RUNNING/SLOTS"});
  for (const v1::Worker& worker : workers) {
    add({worker.handler(), std::to_string(worker.pid()), worker.ready() ? "yes" : "no",
         TimeOf(worker.start_time()), std::to_string(worker.completed_task_count()),
         IsRemoteWorker(worker) ? "-" : absl::StrCat(worker.resident_size() / kMiB, " MiB")},
        IsRemoteWorker(worker), {worker.host(), worker.version(), LoadOf(worker)});
  }
  return table.Take();
}

std::string ScheduleTable(const google::protobuf::RepeatedPtrField<v1::Schedule>& schedules) {
  Table table("<<<<<<");
  table.Add({"SCHEDULE", "HANDLER", "WHEN", "NEXT", "LAST", "LAST TASK"});
  for (const v1::Schedule& each : schedules) {
    table.Add({each.name(), each.handler(), each.when(), TimeOf(each.next_time()),
               TimeOf(each.last_time()), each.last_task_id()});
  }
  return table.Take();
}

std::string ReplicaTable(const google::protobuf::RepeatedPtrField<v1::Replica>& replicas) {
  Table table("<<<<<><");
  table.Add({"REPLICA", "HOST", "VERSION", "STARTED", "REPORTED", "RUNNING", "JOURNAL"});
  for (const v1::Replica& each : replicas) {
    std::int64_t running = 0;
    for (const v1::PoolStats& pool : each.pools()) running += pool.running_task_count();
    const std::string journal =
        absl::StrCat(each.journal().up() ? "up, " : "down, ", each.journal().size() / kMiB, " MiB");
    table.Add({each.instance(), each.host(), each.version(), TimeOf(each.start_time()),
               TimeOf(each.report_time()), std::to_string(running),
               each.has_journal() ? journal : "-"});
  }
  return table.Take();
}

std::string Settings(const v1::PoolStats& pool) {
  std::vector<Table::Row> fields = {{"pool", pool.name()}, {"state", StateOf(pool)}};
  for (const PoolSetting& setting : AllPoolSettings()) {
    if (!setting.is_printed || WireField(setting) == nullptr) continue;
    fields.push_back({setting.name, SettingOf(setting, pool.settings())});
  }
  return Fields(fields);
}

}  // namespace threadmill::service
