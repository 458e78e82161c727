#include "service/api/wire.h"

#include <array>
#include <utility>

#include "google/protobuf/util/time_util.h"
#include "service/base/text.h"

namespace threadmill::service {
namespace {

// The contract and the database number the states alike, and neither's numbers ever change.
v1::TaskState WireState(TaskState state) {
  static_assert(v1::TaskState_MAX == static_cast<int>(TaskState::kRefused) - 1);
  return state == TaskState::kRefused ? v1::TASK_STATE_UNSPECIFIED
                                      : static_cast<v1::TaskState>(state);
}

void SetFailure(const Failure& failure, v1::Failure& message) {
  message.set_reason(failure.ReasonName());
  message.set_message(Shortened(failure.message));
  message.set_code(failure.code);
}

void SetAttempt(const AttemptRecord& record, v1::Attempt& message) {
  message.set_number(record.number);
  ToWire(record.start_time, *message.mutable_start_time());
  ToWire(record.end_time, *message.mutable_end_time());
  message.set_instance(record.instance);
  if (record.failure) SetFailure(*record.failure, *message.mutable_failure());
}

void SetAdmission(const std::string& handler, const Verdict& verdict, v1::Admission& message) {
  // In the order of `Verdict::Kind`.
  static constexpr std::array kVerdicts = {v1::VERDICT_STARTS, v1::VERDICT_QUEUED,
                                           v1::VERDICT_REFUSED, v1::VERDICT_FAILS};
  message.set_handler(handler);
  message.set_verdict(kVerdicts.at(static_cast<std::size_t>(verdict.kind())));
  message.set_reason(verdict.reason());
  message.set_message(verdict.message());
}

constexpr int kMostFilterIds = 10'000;

absl::StatusOr<absl::Time> ReadTime(const google::protobuf::Timestamp& time, const char* field) {
  using google::protobuf::util::TimeUtil;
  if (time.seconds() < TimeUtil::kTimestampMinSeconds ||
      time.seconds() > TimeUtil::kTimestampMaxSeconds) {
    return Invalid("filter.", field, " is outside the years 1 to 9999");
  }
  return absl::FromUnixSeconds(time.seconds()) + absl::Nanoseconds(time.nanos());
}

}  // namespace

absl::StatusOr<Duration> FromWire(const google::protobuf::Duration& duration, const char* field) {
  const std::chrono::seconds seconds(duration.seconds());
  const std::chrono::nanoseconds nanos(duration.nanos());
  if (seconds.count() < 0 || nanos.count() < 0) return Invalid(field, " is negative");
  if (nanos >= std::chrono::seconds(1)) return Invalid(field, ".nanos is a second or more");
  if (Duration(seconds) > kLongestDuration) return Invalid(field, " is more than 366 days");
  return Duration(seconds + nanos);
}

absl::StatusOr<Request> FromWire(v1::SubmitRequest& message) {
  Request request = {.handler = message.handler(),
                     .payload = std::move(*message.mutable_payload()),
                     .params = {message.params().begin(), message.params().end()},
                     .request_id = message.request_id(),
                     .key = message.key(),
                     .content_type = message.content_type(),
                     .priority = message.priority(),
                     .wait = message.wait(),
                     .cancel_on_leave = message.cancel_on_leave()};
  ASSIGN_OR_RETURN(request.timeout, FromWire(message.timeout(), "timeout"));
  ASSIGN_OR_RETURN(request.queue_timeout, FromWire(message.queue_timeout(), "queue_timeout"));
  ASSIGN_OR_RETURN(request.delay, FromWire(message.delay(), "delay"));
  return request;
}

absl::StatusOr<TaskSelection> FromWire(const v1::TaskFilter& filter) {
  if (filter.ids_size() > kMostFilterIds) {
    return Invalid("filter.ids has ", filter.ids_size(), " ids; the most is ", kMostFilterIds);
  }
  TaskSelection selection = {.ids = {filter.ids().begin(), filter.ids().end()},
                             .pool = filter.pool(),
                             .handler = filter.handler(),
                             .key = filter.key(),
                             .request_id = filter.request_id(),
                             .failure_reason = filter.failure_reason(),
                             .parent_id = filter.parent_id()};
  selection.rerun_of = filter.rerun_of();
  selection.client = filter.client();
  for (const int state : filter.states()) {
    if (state == 0 || !v1::TaskState_IsValid(state)) {
      return Invalid("filter.states has ", state, ", which is not a task's state");
    }
    selection.states.insert(FromWire(static_cast<v1::TaskState>(state)));
  }
  if (filter.has_created_after()) {
    ASSIGN_OR_RETURN(selection.created_after, ReadTime(filter.created_after(), "created_after"));
  }
  if (filter.has_created_before()) {
    ASSIGN_OR_RETURN(selection.created_before, ReadTime(filter.created_before(), "created_before"));
  }
  // A field from a later version would otherwise select more than was meant.
  if (!v1::TaskFilter::GetReflection()->GetUnknownFields(filter).empty()) {
    return Invalid("filter has a field that this server does not know");
  }
  return selection;
}

TaskState FromWire(v1::TaskState state) { return static_cast<TaskState>(state); }

v1::RunState ToWire(RunState state) {
  return static_cast<v1::RunState>(*EnumNumber(*v1::RunState_descriptor(), RunStateName(state)));
}

void ToWire(absl::Time time, google::protobuf::Timestamp& timestamp) {
  const timespec parts = absl::ToTimespec(time);
  timestamp.set_seconds(parts.tv_sec);
  timestamp.set_nanos(static_cast<std::int32_t>(parts.tv_nsec));
}

google::protobuf::Duration ToWire(Duration duration) {
  return google::protobuf::util::TimeUtil::NanosecondsToDuration(duration.count());
}

absl::Status ReadDuration(const char* name, const std::string& text,
                          google::protobuf::Duration& to) {
  ASSIGN_OR_RETURN(const Duration duration, Named(name, ParseDuration(text)));
  to = ToWire(duration);
  return absl::OkStatus();
}

void ToWire(const Request& request, v1::SubmitRequest& message) {
  message.set_handler(request.handler);
  message.set_payload(std::string(request.own_payload()));
  message.mutable_params()->insert(request.params.begin(), request.params.end());
  message.set_wait(request.wait);
  message.set_cancel_on_leave(request.cancel_on_leave);
  message.set_request_id(request.request_id);
  message.set_key(request.key);
  message.set_content_type(request.content_type);
  message.set_priority(request.priority);
  if (request.timeout > Duration()) *message.mutable_timeout() = ToWire(request.timeout);
  if (request.delay > Duration()) *message.mutable_delay() = ToWire(request.delay);
  if (request.queue_timeout > Duration()) {
    *message.mutable_queue_timeout() = ToWire(request.queue_timeout);
  }
}

void ToWire(const absl::Status& refusal, v1::Refusal& message) {
  message.set_code(static_cast<int>(refusal.code()));
  message.set_reason(NameOf(ReasonOf(refusal)));
  message.set_message(Shortened(MessageOf(refusal)));
  message.set_field(FieldOf(refusal));
  message.set_task_id(TaskIdOf(refusal));
  message.set_unsafe_to_repeat(IsUnsafeToRepeat(refusal));
}

void ToWire(const Progress& progress, v1::Progress& message) {
  message.set_fraction(progress.fraction);
  message.set_message(progress.message);
}

absl::Status ToWire(const TaskHandle& handle, std::int64_t largest_output, v1::Task& task) {
  TaskHandle::Snapshot snapshot = handle.snapshot();
  const OutputExtent& output = snapshot.output;
  if (IsFinal(snapshot.state) && output.size > 0 && output.size <= largest_output) {
    ASSIGN_OR_RETURN(*task.mutable_output(), handle.ReadOutput(output.attempt, 0, output.size));
  }
  if (output.log_end > 0) task.set_log(handle.ReadLog(0).bytes);
  ToWire(handle, std::move(snapshot), task);
  return absl::OkStatus();
}

void ToWireWithoutOutput(const TaskHandle& handle, v1::Task& task) {
  ToWire(handle, 0, task).IgnoreError();
}

void ToWire(const TaskHandle& handle, TaskHandle::Snapshot snapshot, v1::Task& task) {
  task.set_id(handle.id());
  task.set_handler(handle.request().handler);
  task.set_pool(handle.pool_name());
  task.set_state(WireState(snapshot.state));
  task.set_output_size(snapshot.output.size);
  if (snapshot.output.progress) ToWire(*snapshot.output.progress, *task.mutable_progress());
  if (snapshot.failure) SetFailure(*snapshot.failure, *task.mutable_failure());
  if (snapshot.output.history) {
    for (const AttemptRecord& record : *snapshot.output.history)
      SetAttempt(record, *task.add_attempts());
  }
  if (const Origin* const origin = handle.request().origin.get()) {
    task.set_rerun_of(origin->rerun_of);
    task.set_parent_id(origin->lineage.parent_id);
  }
  if (const std::optional<Children>& children = snapshot.output.children) {
    task.mutable_children()->set_total(children->total);
    task.mutable_children()->set_succeeded(children->succeeded);
    task.mutable_children()->set_failed(children->failed);
  }
  task.set_was_rerun(snapshot.was_rerun);
  task.set_evicted(snapshot.is_evicted);
  if (snapshot.due_time) ToWire(*snapshot.due_time, *task.mutable_due_time());
  ToWire(handle.create_time(), *task.mutable_create_time());
  if (snapshot.start_time) ToWire(*snapshot.start_time, *task.mutable_start_time());
  if (snapshot.end_time) ToWire(*snapshot.end_time, *task.mutable_end_time());
  task.set_attempt_count(snapshot.attempt_count);
  task.set_thread_name(std::move(snapshot.thread_name));
  if (!handle.request().request_id.empty()) task.set_request_id(handle.request().request_id);
  if (!handle.request().key.empty()) task.set_key(handle.request().key);
  if (!handle.request().client().empty()) task.set_client(handle.request().client());
  if (snapshot.state == TaskState::kReturned) ToWire(handle.request(), *task.mutable_request());
}

void ToWire(const WorkerFigures& worker, v1::Worker& message) {
  message.set_handler(worker.handler);
  message.set_pid(worker.pid);
  message.set_ready(worker.is_ready);
  ToWire(worker.start_time, *message.mutable_start_time());
  message.set_completed_task_count(worker.served);
  message.set_name(worker.name);
  message.set_host(worker.host);
  message.set_version(worker.version);
  message.set_slot_count(static_cast<int>(worker.slots));
  message.set_running_task_count(static_cast<int>(worker.running));
}

void ToWire(Pool& pool, const Budget& budget, v1::PoolStats& stats) {
  const Pool::Figures now = pool.Stats();
  stats.set_name(pool.name());
  stats.set_run_state(ToWire(now.run_state));
  stats.set_pool_size(now.pool_size);
  stats.set_largest_pool_size(now.largest_pool_size);
  stats.set_active_count(now.active_count);
  stats.set_running_task_count(now.running_task_count);
  stats.set_queue_depth(now.queue_depth);
  stats.set_completed_task_count(now.completed_task_count);
  stats.set_task_count(now.task_count);
  stats.set_rejected_task_count(now.rejected_task_count);
  stats.set_refused_task_count(now.refused_task_count);
  stats.set_scheduled_task_count(now.scheduled_task_count);
  stats.set_waiting_parent_count(now.waiting_parent_count);
  stats.set_limit(now.limit);
  stats.set_journal_id(pool.journal_id());
  *stats.mutable_oldest_queued_age() = ToWire(now.oldest_queued_age);
  for (const std::string& name : pool.HeldHandlers()) stats.add_held_handlers(name);
  for (const auto& worker : pool.ListWorkers()) ToWire(worker, *stats.add_workers());
  const PoolConfig settings = pool.Settings();
  for (const PoolSetting& setting : AllPoolSettings()) {
    ToWire(setting, setting.field.get(settings), *stats.mutable_settings());
  }
  const std::shared_ptr<const Pool::Routes> routes = pool.routes();
  for (const auto& [name, route] : *routes) {
    stats.add_handlers(name);
    SetAdmission(name, pool.Assess(*route, "", budget), *stats.add_admissions());
    for (const FailureReason reason : kAttemptFailures) {
      stats.set_failed_attempt_count(stats.failed_attempt_count() +
                                     route->counters->failed_attempts(reason));
    }
    if (!route->config.is_worker() && !route->config.is_remote()) continue;
    const CountHistogram& batches = route->counters->workers()->batch_sizes;
    stats.set_batch_count(stats.batch_count() + static_cast<std::int64_t>(batches.total_count()));
    stats.set_batched_task_count(stats.batched_task_count() +
                                 static_cast<std::int64_t>(batches.sum()));
  }
}

}  // namespace threadmill::service
