#include "service/backends/local/journal/journal_file.h"

#include "service/model/attempt_history.h"

namespace threadmill::service::journal {
namespace {

constexpr std::int64_t kApplicationId = 0x544d696c;  // "TMil"

// The columns are read in the order of `summary_columns`.
absl::StatusOr<Summary> ReadSummary(Row& row) {
  Summary summary = {.number = static_cast<std::uint64_t>(row.Integer()),
                     .instance = row.Bytes(),
                     .state = static_cast<TaskState>(row.Integer()),
                     .owes_follow_up = row.Bool(),
                     .pool = row.Bytes(),
                     .handler = row.Bytes(),
                     .client = row.Bytes(),
                     .request_id = row.Bytes(),
                     .fingerprint = row.Bytes(),
                     .create_time = row.Time().value_or(absl::UnixEpoch()),
                     .end_time = row.Time(),
                     .size = row.Integer(),
                     .is_evicted = row.Bool(),
                     .was_rerun = row.Bool(),
                     .payload_file_size = row.Integer(),
                     .output_file_size = row.Integer()};
  if (const std::string lineage = row.Bytes(); !lineage.empty())
    summary.lineage = std::make_shared<Lineage>(Lineage::Decode(lineage));
  summary.output_size = row.Integer() + summary.output_file_size;
  summary.has_forked = row.Bool();
  if (summary.state < TaskState::kScheduled || summary.state > TaskState::kReturned ||
      IsFinal(summary.state) != summary.end_time.has_value()) {
    return absl::DataLossError(absl::StrCat("task ", summary.number, " has no valid state"));
  }
  return summary;
}

void ReadRequestColumns(Row& row, TaskRow& task) {
  Request& request = task.request;
  request.handler = task.summary.handler;
  request.request_id = task.summary.request_id;
  request.key = row.Bytes();
  request.SetClient(task.summary.client);
  request.content_type = row.Bytes();
  request.params = DecodeParams(row.Bytes());
  request.priority = row.Int();
  request.timeout = std::chrono::nanoseconds(row.Integer());
  request.queue_timeout = std::chrono::nanoseconds(row.Integer());
  request.delay = std::chrono::nanoseconds(row.Integer());
  request.wait = row.Bool();
  request.cancel_on_leave = row.Bool();
  request.streamed = row.Bool();
  task.is_upload = row.Bool();
  if (std::string rerun_of = row.Bytes(); !rerun_of.empty())
    request.origin = std::make_shared<Origin>(Origin{.rerun_of = std::move(rerun_of)});
  if (const std::string traceparent = row.Bytes(); !traceparent.empty())
    request.SetTrace(TraceContext::Parse(traceparent));
  if (task.summary.lineage) request.SetLineage(*task.summary.lineage);
}

void ReadStatusColumns(Row& row, TaskRow& task) {
  TaskStatus& status = task.status;
  status.owes_follow_up = task.summary.owes_follow_up;
  status.size = task.summary.size;
  TaskHandle::Snapshot& snapshot = status.snapshot;
  snapshot.state = task.summary.state;
  snapshot.end_time = task.summary.end_time;
  snapshot.is_evicted = task.summary.is_evicted;
  snapshot.due_time = row.Time();
  status.is_cancelling = row.Bool();
  snapshot.attempt_count = row.Int();
  snapshot.output.attempt = row.Int();
  snapshot.start_time = row.Time();
  snapshot.thread_name = row.Bytes();
  std::string reason = row.Bytes();
  const int code = row.Int();
  std::string message = row.Bytes();
  if (!reason.empty())
    snapshot.failure = Failure::FromStored(std::move(reason), std::move(message), code);
  const std::optional<double> progress = row.Real();
  message = row.Bytes();
  if (progress) snapshot.output.progress = Progress{*progress, std::move(message)};
  snapshot.output.history = DecodeHistory(row.Bytes());
  snapshot.output.children = Children::Decode(row.Bytes());
  snapshot.output.log_end = row.Integer();
  status.log = row.Bytes();
  snapshot.output.size = task.summary.output_size;
  snapshot.output.is_on_disk = task.summary.output_file_size > 0;
}

// For `task_columns`, and then the payload, the plan and the output.
absl::Status ReadTaskRow(Row& row, TaskRow& task) {
  ASSIGN_OR_RETURN(task.summary, ReadSummary(row));
  ReadRequestColumns(row, task);
  ReadStatusColumns(row, task);
  task.request.payload = row.Bytes();
  task.plan = row.Bytes();
  task.output = row.Bytes();
  return absl::OkStatus();
}

}  // namespace

absl::Status JournalFile::Create(const std::string& path, const std::string& id) {
  ASSIGN_OR_RETURN(Connection connection, Connection::Open(path, Connection::Mode::kWrite));
  RETURN_IF_ERROR(connection.RunScript("create"));
  return connection.Run("insert_journal", {{"id", id}});
}

absl::StatusOr<JournalFile> JournalFile::Open(const std::string& path, Connection::Mode mode) {
  ASSIGN_OR_RETURN(Connection connection, Connection::Open(path, mode));
  RETURN_IF_ERROR(connection.Query("read_format", {}, [](Row& row) {
    const std::int64_t application = row.Integer();
    const std::int64_t version = row.Integer();
    if (application != kApplicationId || version < 1)
      return absl::DataLossError("it is not a journal of Threadmill");
    if (version <= kFormatVersion) return absl::OkStatus();
    return absl::FailedPreconditionError(
        absl::StrCat("has format ", version, ", from a later Threadmill; this one reads format ",
                     kFormatVersion));
  }));
  return JournalFile(std::move(connection));
}

absl::Status JournalFile::BeginWriting() {
  connection_.CheckpointOnClose();
  RETURN_IF_ERROR(connection_.RunScript("use_write_ahead_log"));
  return connection_.RunScript("set_up_writer");
}

absl::StatusOr<JournalFile::Identity> JournalFile::ReadIdentity() {
  absl::StatusOr<Identity> identity = absl::DataLossError("its table journal is empty");
  RETURN_IF_ERROR(connection_.Query("read_journal", {}, [&identity](Row& row) {
    identity = Identity{row.Bytes(), row.Bytes()};
    return absl::OkStatus();
  }));
  return identity;
}

absl::Status JournalFile::ListResults(absl::FunctionRef<void(Summary)> visit) {
  return connection_.Query("list_results", {}, [visit](Row& row) {
    absl::StatusOr<Summary> summary = ReadSummary(row);
    RETURN_IF_ERROR(summary.status());
    visit(*std::move(summary));
    return absl::OkStatus();
  });
}

absl::Status JournalFile::ListUnfinished(absl::FunctionRef<absl::Status(TaskRow&)> visit) {
  return connection_.Query("list_unfinished", {}, [visit](Row& row) {
    TaskRow task;
    RETURN_IF_ERROR(ReadTaskRow(row, task));
    return visit(task);
  });
}

absl::StatusOr<std::optional<TaskRow>> JournalFile::ReadTask(std::uint64_t number, Wanted wanted) {
  std::optional<TaskRow> task;
  RETURN_IF_ERROR(connection_.Query(
      "read_task",
      {{"number", number}, {"with_payload", wanted.payload}, {"with_output", wanted.output}},
      [&task](Row& row) { return ReadTaskRow(row, task.emplace()); }));
  return task;
}

absl::StatusOr<std::vector<TickRow>> JournalFile::ListTicks() {
  std::vector<TickRow> ticks;
  RETURN_IF_ERROR(connection_.Query("list_ticks", {}, [&ticks](Row& row) {
    ticks.push_back({{row.Bytes(), row.Bytes(), row.Time().value_or(absl::UnixEpoch())}});
    for (std::optional<MadeTask>* task : {&ticks.back().last_task, &ticks.back().last_run}) {
      std::string id = row.Bytes();
      if (const std::optional<absl::Time> time = row.Time()) *task = MadeTask{std::move(id), *time};
    }
    return absl::OkStatus();
  }));
  return ticks;
}

absl::StatusOr<std::vector<Summary>> JournalFile::ListFiles() {
  std::vector<Summary> tasks;
  RETURN_IF_ERROR(connection_.Query("list_files", {}, [&tasks](Row& row) {
    tasks.push_back({.number = static_cast<std::uint64_t>(row.Integer()),
                     .payload_file_size = row.Integer(),
                     .output_file_size = row.Integer()});
    return absl::OkStatus();
  }));
  return tasks;
}

absl::Status JournalFile::CopyInto(const std::string& path) {
  return connection_.Run("copy_into", {{"path", path}});
}

absl::Status JournalFile::WriteInstance(const std::string& instance) {
  return connection_.Run("write_instance", {{"instance", instance}});
}

absl::Status JournalFile::InsertTask(std::uint64_t number, const std::string& instance,
                                     const TaskHandle& task, const TaskStatus& status) {
  const Request& request = task.request();
  const std::int64_t file_size = PayloadFileSize(request);
  const bool is_scheduled = status.snapshot.state == TaskState::kScheduled;
  const std::optional<TraceContext> trace = request.trace();
  return connection_.Run(
      "insert_task",
      {{"number", number},
       {"instance", instance},
       {"state", static_cast<int>(is_scheduled ? TaskState::kScheduled : TaskState::kQueued)},
       {"pool", task.pool_name()},
       {"handler", request.handler},
       {"client", request.client()},
       {"request_id", request.request_id},
       {"fingerprint", request.request_id.empty() ? "" : Fingerprint(request, QuickDigest)},
       {"create_time", task.create_time()},
       {"payload_file_size", file_size},
       {"key", request.key},
       {"content_type", request.content_type},
       {"params", EncodeParams(request.params)},
       {"priority", request.priority},
       {"timeout", request.timeout.count()},
       {"queue_timeout", request.queue_timeout.count()},
       {"delay", request.delay.count()},
       {"wait", request.wait},
       {"cancel_on_leave", request.cancel_on_leave},
       {"is_streamed", request.streamed},
       {"is_upload", request.payload_file != nullptr},
       {"rerun_of", request.origin ? request.origin->rerun_of : ""},
       {"traceparent", trace ? trace->ToString() : ""},
       {"lineage", request.lineage().Encode()},
       {"due_time", status.snapshot.due_time},
       {"payload", file_size > 0 ? std::string_view() : request.payload}});
}

absl::Status JournalFile::UpdateTask(std::uint64_t number, const std::string& pool,
                                     const TaskStatus& status, std::string_view output) {
  const TaskHandle::Snapshot& now = status.snapshot;
  const std::optional<Progress>& progress = now.output.progress;
  return connection_.Run(
      "update_task", {{"number", number},
                      {"state", static_cast<int>(now.state)},
                      {"owes_follow_up", status.owes_follow_up},
                      {"pool", pool},
                      {"end_time", now.end_time},
                      {"size", status.size},
                      {"output_file_size", OutputFileSize(now.state, now.output.size)},
                      {"due_time", now.due_time},
                      {"is_cancelling", status.is_cancelling},
                      {"attempt_count", now.attempt_count},
                      {"start_count", now.output.attempt},
                      {"start_time", now.start_time},
                      {"thread_name", now.thread_name},
                      {"failure_reason", now.failure ? now.failure->ReasonName() : ""},
                      {"failure_code", now.failure ? now.failure->code : 0},
                      {"failure_message", now.failure ? now.failure->message : std::string_view()},
                      {"progress", progress ? std::optional(progress->fraction) : std::nullopt},
                      {"progress_message", progress ? progress->message : std::string_view()},
                      {"history", EncodeHistory(now.output.history)},
                      {"children", Children::Encode(now.output.children)},
                      {"log_end", now.output.log_end},
                      {"log", status.log},
                      {"output", output}});
}

absl::Status JournalFile::WritePlan(std::uint64_t number, std::string_view plan) {
  if (plan.empty()) return RunOn("delete_plan", number);
  return connection_.Run("write_plan", {{"number", number}, {"plan", plan}});
}

absl::Status JournalFile::WriteTick(const TickRow& row) {
  const std::optional<MadeTask>& task = row.last_task;
  const std::optional<MadeTask>& run = row.last_run;
  return connection_.Run(
      "write_tick", {{"name", row.tick.schedule},
                     {"times", row.tick.times},
                     {"last_tick", row.tick.time},
                     {"last_task_id", task ? task->id : ""},
                     {"last_task_time", task ? std::optional(task->create_time) : std::nullopt},
                     {"last_run_id", run ? run->id : ""},
                     {"last_run_time", run ? std::optional(run->create_time) : std::nullopt}});
}

absl::Status JournalFile::DeleteTick(const std::string& schedule) {
  return connection_.Run("delete_tick", {{"name", schedule}});
}

void JournalFile::EmptyWriteAheadLog() {
  connection_.RunScript("empty_write_ahead_log").IgnoreError();
  connection_.RunScript("wait_for_locks").IgnoreError();
}

absl::StatusOr<std::int64_t> JournalFile::ReadNumber(std::string_view statement) {
  std::int64_t number = 0;
  RETURN_IF_ERROR(connection_.Query(statement, {}, [&number](Row& row) {
    number = row.Integer();
    return absl::OkStatus();
  }));
  return number;
}

}  // namespace threadmill::service::journal
