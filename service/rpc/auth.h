// Whether a call's token lets it in.
#pragma once

#include <cstdint>

#include <grpcpp/server_context.h>

#include "absl/status/status.h"
#include "service/config/access.h"

namespace threadmill::service {

// Who may call a method.
enum class Access : std::uint8_t { kAnyone, kClient, kAdmin };

absl::Status Authorize(Access needed, const grpc::ServerContext& context, const AuthConfig& auth);

}  // namespace threadmill::service
