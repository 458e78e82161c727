// Noticing a peer that has vanished without closing its connection.

#pragma once

#include <array>
#include <utility>

#include <grpc/grpc.h>

namespace threadmill::service {

// For servers and clients alike: a ping after 15 s of silence, which must be answered in 30 s.
inline constexpr std::array<std::pair<const char*, int>, 4> kKeepaliveArguments = {{
    {GRPC_ARG_KEEPALIVE_TIME_MS, 15'000},
    {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 30'000},
    {GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1},
    {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
}};

}  // namespace threadmill::service
