// Whether a call's token lets it in.
#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "service/config/access.h"

namespace threadmill::service {

// Who may call an operation.
enum class Access : std::uint8_t { kAnyone, kClient, kAdmin };

// `authorization` is the value of that header, or empty.
absl::Status Authorize(Access needed, std::string_view authorization, const AuthConfig& auth);

}  // namespace threadmill::service
