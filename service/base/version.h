#pragma once

namespace threadmill::service {

inline constexpr const char* kVersion = THREADMILL_VERSION;

}  // namespace threadmill::service
