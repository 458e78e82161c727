// Between wire messages and the service's own types. Errors name the field.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "service/backends/pool.h"
#include "service/base/units.h"
#include "service/model/pool_settings.h"
#include "service/model/task_selection.h"
#include "threadmill/v1/executor.pb.h"

namespace threadmill::service {

// Lists and batches end here, since stock clients refuse a reply above 4 MiB.
inline constexpr std::int64_t kBatchSize = 3 * kMiB;

absl::StatusOr<Duration> FromWire(const google::protobuf::Duration& duration, const char* field);
google::protobuf::Duration ToWire(Duration duration);
// From text such as "1m30s". The error begins with `name`.
absl::Status ReadDuration(const char* name, const std::string& text,
                          google::protobuf::Duration& to);
void ToWire(absl::Time time, google::protobuf::Timestamp& timestamp);
// Takes the payload out of `message`.
absl::StatusOr<Request> FromWire(v1::SubmitRequest& message);
absl::StatusOr<TaskSelection> FromWire(const v1::TaskFilter& filter);

// For a state that is valid, and not UNSPECIFIED.
TaskState FromWire(v1::TaskState state);
v1::RunState ToWire(RunState state);

// Leaves out the output and the log.
void ToWire(const TaskHandle& handle, TaskHandle::Snapshot snapshot, v1::Task& task);
// With the log, and with the output of a task that has ended, if that is at most `largest_output`.
absl::Status ToWire(const TaskHandle& handle, std::int64_t largest_output, v1::Task& task);
// With the log alone.
void ToWireWithoutOutput(const TaskHandle& handle, v1::Task& task);
void ToWire(const Request& request, v1::SubmitRequest& message);
void ToWire(const absl::Status& refusal, v1::Refusal& message);
void ToWire(const Progress& progress, v1::Progress& message);
// These two leave out a worker's `resident_size`, since reading that can block.
void ToWire(const WorkerFigures& worker, v1::Worker& message);
void ToWire(Pool& pool, const Budget& budget, v1::PoolStats& stats);

// wire_settings.cc: pool settings and enums, which are matched by name.

// TASK_STATE_TIMED_OUT is "timed_out". A value from a newer server is its number.
std::string Word(const google::protobuf::EnumDescriptor& type, int number);
// The value, other than UNSPECIFIED, whose `Word` that is.
std::optional<int> EnumNumber(const google::protobuf::EnumDescriptor& type, std::string_view word);

// Null if clients cannot see the setting.
const google::protobuf::FieldDescriptor* WireField(const PoolSetting& setting);
// Does nothing if clients cannot see the setting.
void ToWire(const PoolSetting& setting, std::int64_t value, v1::PoolSettings& settings);
// Errors name the field.
absl::StatusOr<std::int64_t> FromWire(const PoolSetting& setting, const v1::PoolSettings& settings);
absl::StatusOr<PoolChanges> FromWire(const v1::UpdatePoolRequest& message);

}  // namespace threadmill::service
