// From flags to the fields of requests. An error names the flag.
#pragma once

#include <cstdint>
#include <string>

#include "service/cli/commands/commands.h"
#include "threadmill/v1/executor.pb.h"

namespace threadmill::service {

absl::StatusOr<std::int64_t> ReadInteger(const std::string& flag, const std::string& text,
                                         std::int64_t least, std::int64_t most);

// A waiting request, without a payload.
absl::StatusOr<v1::SubmitRequest> ReadTask(const TaskFlags& flags);
absl::StatusOr<v1::TaskFilter> ReadFilter(const FilterFlags& flags);
absl::StatusOr<v1::UpdatePoolRequest> ReadUpdate(const UpdateFlags& flags);

}  // namespace threadmill::service
