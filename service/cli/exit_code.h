// What the program's exit status means.
#pragma once

namespace threadmill::service {

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitTaskFailed = 1;  // For `serve`: a signal cut some task short.
inline constexpr int kExitBadUsage = 2;    // Or a bad configuration.
inline constexpr int kExitRefused = 3;     // Or the server is unreachable.

}  // namespace threadmill::service
