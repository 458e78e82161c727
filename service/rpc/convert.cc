#include "service/rpc/convert.h"

#include <utility>

#include "absl/strings/strip.h"
#include "google/protobuf/util/time_util.h"
#include "service/base/status.h"
#include "service/base/text.h"

namespace threadmill::service {
namespace {

using google::protobuf::util::TimeUtil;

// The wire's enums are the library's, moved up by one to make room for UNSPECIFIED.
template <typename Wire, typename Enum>
Wire WireEnum(Enum value) {
  return static_cast<Wire>(static_cast<int>(value) + 1);
}

template <typename Enum>
absl::StatusOr<Enum> LibraryEnum(int number, int last, const char* field) {
  if (number >= 1 && number <= last) return static_cast<Enum>(number - 1);
  return Invalid(field, " is ", number, "; choose a named value, from 1 to ", last);
}

google::protobuf::Duration WireDuration(Duration duration) {
  return TimeUtil::NanosecondsToDuration(duration.count());
}

void SetTime(absl::Time time, google::protobuf::Timestamp& timestamp) {
  const timespec parts = absl::ToTimespec(time);
  timestamp.set_seconds(parts.tv_sec);
  timestamp.set_nanos(static_cast<std::int32_t>(parts.tv_nsec));
}

void SetRequest(const Request& request, v1::SubmitRequest& message) {
  message.set_handler(request.handler);
  message.set_payload(request.payload);
  message.mutable_params()->insert(request.params.begin(), request.params.end());
  message.set_wait(request.wait);
  message.set_request_id(request.request_id);
  message.set_priority(request.priority);
  if (request.timeout > Duration()) *message.mutable_timeout() = WireDuration(request.timeout);
  if (request.delay > Duration()) *message.mutable_delay() = WireDuration(request.delay);
  if (request.queue_timeout > Duration()) {
    *message.mutable_queue_timeout() = WireDuration(request.queue_timeout);
  }
}

absl::Status AddSetting(const std::string& path, const v1::PoolSettings& settings,
                        PoolUpdate& update) {
  const absl::string_view name = absl::StripPrefix(path, "settings.");
  if (name == "core_size") {
    update.core_size = settings.core_size();
  } else if (name == "max_size") {
    update.max_size = settings.max_size();
  } else if (name == "keep_alive") {
    ASSIGN_OR_RETURN(update.keep_alive, FromWire(settings.keep_alive(), "settings.keep_alive"));
  } else if (name == "allow_core_timeout") {
    update.allow_core_timeout = settings.allow_core_timeout();
  } else if (name == "queue_capacity") {
    update.queue_capacity = settings.queue_capacity();
  } else if (name == "rejection") {
    ASSIGN_OR_RETURN(update.rejection,
                     LibraryEnum<RejectionPolicy>(settings.rejection(), v1::RejectionPolicy_MAX,
                                                  "settings.rejection"));
  } else if (name == "growth") {
    ASSIGN_OR_RETURN(update.growth,
                     LibraryEnum<Growth>(settings.growth(), v1::Growth_MAX, "settings.growth"));
  } else if (name == "paused") {
    update.paused = settings.paused();
  } else {
    return Invalid("update_mask names ", Quoted(path),
                   "; what can change is core_size, max_size, keep_alive, allow_core_timeout, "
                   "queue_capacity, rejection, growth and paused");
  }
  return absl::OkStatus();
}

void SetSettings(const PoolSettings& settings, v1::PoolSettings& message) {
  message.set_core_size(settings.core_size);
  message.set_max_size(settings.max_size);
  *message.mutable_keep_alive() = WireDuration(settings.keep_alive);
  message.set_allow_core_timeout(settings.allow_core_timeout);
  message.set_queue_capacity(settings.queue_capacity);
  message.set_rejection(WireEnum<v1::RejectionPolicy>(settings.rejection));
  message.set_growth(WireEnum<v1::Growth>(settings.growth));
  message.set_paused(settings.paused);
  message.set_queue_order(WireEnum<v1::QueueOrder>(settings.queue_order));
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
                     .priority = message.priority(),
                     .wait = message.wait()};
  ASSIGN_OR_RETURN(request.timeout, FromWire(message.timeout(), "timeout"));
  ASSIGN_OR_RETURN(request.queue_timeout, FromWire(message.queue_timeout(), "queue_timeout"));
  ASSIGN_OR_RETURN(request.delay, FromWire(message.delay(), "delay"));
  return request;
}

absl::StatusOr<PoolUpdate> FromWire(const v1::UpdatePoolRequest& message) {
  if (message.update_mask().paths().empty()) {
    return Invalid("update_mask is empty; name the settings to change");
  }
  PoolUpdate update;
  for (const std::string& path : message.update_mask().paths()) {
    RETURN_IF_ERROR(AddSetting(path, message.settings(), update));
  }
  return update;
}

void ToWire(const TaskHandle& job, Output output, v1::Task& task) {
  TaskHandle::Progress progress = job.progress();
  task.set_id(job.id());
  task.set_handler(job.request().handler);
  task.set_pool(job.pool_name());
  task.set_state(static_cast<v1::TaskState>(progress.state));
  if (output == Output::kWith && IsFinal(progress.state)) task.set_output(job.output());
  if (std::string log = job.ReadLog(); !log.empty()) task.set_log(std::move(log));
  if (progress.failure) {
    task.mutable_failure()->set_reason(progress.failure->reason);
    task.mutable_failure()->set_message(Shortened(progress.failure->message));
    task.mutable_failure()->set_code(progress.failure->code);
  }
  SetTime(job.create_time(), *task.mutable_create_time());
  if (progress.start_time) SetTime(*progress.start_time, *task.mutable_start_time());
  if (progress.end_time) SetTime(*progress.end_time, *task.mutable_end_time());
  task.set_attempt_count(progress.attempt_count);
  task.set_thread_name(std::move(progress.thread_name));
  if (!job.request().request_id.empty()) task.set_request_id(job.request().request_id);
  if (progress.state == TaskState::kReturned) SetRequest(job.request(), *task.mutable_request());
}

void ToWire(Pool& pool, const Layout& layout, v1::PoolStats& stats) {
  const PoolStats now = pool.Stats();
  stats.set_name(pool.name());
  stats.set_run_state(WireEnum<v1::RunState>(now.run_state));
  stats.set_pool_size(now.pool_size);
  stats.set_largest_pool_size(now.largest_pool_size);
  stats.set_active_count(now.active_count);
  stats.set_queue_depth(now.queue_depth);
  stats.set_completed_task_count(now.completed_task_count);
  stats.set_task_count(now.task_count);
  stats.set_rejected_task_count(now.rejected_task_count);
  stats.set_scheduled_task_count(now.scheduled_task_count);
  SetSettings(now.settings, *stats.mutable_settings());
  stats.mutable_settings()->set_durable(pool.durable());
  for (const auto& [name, route] : layout.routes) {
    if (route->pool.get() == &pool) stats.add_handlers(name);
  }
}

}  // namespace threadmill::service
