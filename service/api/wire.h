// Between wire messages and the service's own types. Errors name the field.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "service/backends/pool.h"
#include "service/base/units.h"
#include "threadmill/v1/executor.pb.h"

namespace threadmill::service {

// Lists and batches end here, since stock clients refuse a reply above 4 MiB.
inline constexpr std::int64_t kBatchSize = 3 * kMiB;

absl::StatusOr<Duration> FromWire(const google::protobuf::Duration& duration, const char* field);
google::protobuf::Duration ToWire(Duration duration);
// Takes the payload out of `message`.
absl::StatusOr<Request> FromWire(v1::SubmitRequest& message);
// For a state that is valid, and not UNSPECIFIED.
TaskState FromWire(v1::TaskState state);

enum class Output : std::uint8_t { kWith, kWithout };
void ToWire(const TaskHandle& handle, Output output, v1::Task& task);
void ToWire(const Pool& pool, v1::PoolStats& stats);

}  // namespace threadmill::service
