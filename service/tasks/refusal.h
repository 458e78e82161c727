// Why a request is turned away.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace threadmill::service {

enum class Reason : std::uint8_t {
  kPoolFull,
  kPendingLimit,
  kPoolShutDown,
  kUnknownHandler,
  kUnknownPool,
  kUnknownTask,
  kRequestIdReused,
  kStoreUnavailable,
  kBadToken,
  kNotAdmin,
};

// A status with the reason's code, which remembers the reason.
absl::Status Refusal(Reason reason, const std::string& message);

template <typename... Parts>
absl::Status Refuse(Reason reason, const Parts&... parts) {
  return Refusal(reason, absl::StrCat(parts...));
}

inline std::string IsShutDown(const std::string& pool) {
  return "pool \"" + pool + "\" is shut down";
}

absl::Status RequestIdReused(const std::string& request_id, const std::string& task_id);

// Such as POOL_FULL. Any other error that a request meets is its own fault: INVALID_REQUEST.
std::string ReasonOf(const absl::Status& refusal);

}  // namespace threadmill::service
