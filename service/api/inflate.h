// Decompressing a request within a limit.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

#include "absl/status/status.h"

namespace threadmill::service {

// Decompresses `pieces`, which together are gzip or zlib data, and passes the result to `write` a
// piece at a time. It stops with an error rather than write more than `limit` bytes.
absl::Status Inflate(std::span<const std::string_view> pieces, std::int64_t limit,
                     const std::function<void(std::string_view)>& write);

}  // namespace threadmill::service
