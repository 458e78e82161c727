// From flags to the fields of requests. An error names the flag.
#pragma once

#include <cstdint>
#include <string>

#include "service/cli/commands/commands.h"
#include "threadmill/v1/executor.pb.h"

namespace threadmill::service {

// Protobuf strings hold only UTF-8.
absl::StatusOr<std::string> ReadText(const std::string& flag, const std::string& text);
absl::StatusOr<std::int64_t> ReadInteger(const std::string& flag, const std::string& text,
                                         std::int64_t least, std::int64_t most);
absl::StatusOr<Duration> ReadDuration(const std::string& flag, const std::string& text);
absl::Status ReadDuration(const char* flag, const std::string& text,
                          google::protobuf::Duration& to);
// The number of the value whose `Word` is `text`, in any letter case.
absl::StatusOr<int> ReadEnum(const std::string& flag, const std::string& text,
                             const google::protobuf::EnumDescriptor& type);

// A waiting request, without a payload.
absl::StatusOr<v1::SubmitRequest> ReadTask(const TaskFlags& flags);
absl::StatusOr<v1::TaskFilter> ReadFilter(const FilterFlags& flags);
absl::StatusOr<v1::UpdatePoolRequest> ReadUpdate(const UpdateFlags& flags);

}  // namespace threadmill::service
