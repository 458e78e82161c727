// Pool settings and enums on the wire. They are matched to the service's own by name.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "service/model/pool_settings.h"
#include "threadmill/v1/executor.pb.h"

namespace threadmill::service {

// TASK_STATE_TIMED_OUT is "timed_out". A value from a newer server is its number.
std::string Word(const google::protobuf::EnumDescriptor& type, int number);
// The value, other than UNSPECIFIED, whose `Word` that is.
std::optional<int> EnumNumber(const google::protobuf::EnumDescriptor& type, std::string_view word);

// Null if clients cannot see the setting.
const google::protobuf::FieldDescriptor* WireField(const PoolSetting& setting);
// Does nothing if clients cannot see the setting.
void ToWire(const PoolSetting& setting, std::int64_t value, v1::PoolSettings& message);
// Errors name the field.
absl::StatusOr<std::int64_t> FromWire(const PoolSetting& setting, const v1::PoolSettings& message);
absl::StatusOr<PoolChanges> FromWire(const v1::UpdatePoolRequest& message);

}  // namespace threadmill::service
