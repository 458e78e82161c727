// Who a caller is, and whether it may call an operation.
#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "service/config/access.h"

namespace threadmill::service {

// Who may call an operation. An admin may call all but `kWorker`. A worker may do nothing else, and
// no other may work.
enum class Access : std::uint8_t {
  kAnyone,
  kReader,  // Viewers, operators and named clients. It must show only what the call's `Scope`
            // allows.
  kViewer,  // Viewers and operators.
  kClient,  // Operators and named clients. It must act only through the call's `Scope`.
  kAdmin,
  kWorker,
};

// Gives the named client whose token it is, or null for any other caller that is allowed.
// `authorization` is the value of that header, or empty.
absl::StatusOr<ClientRef> Authorize(Access needed, std::string_view authorization,
                                    const AuthConfig& auth);

}  // namespace threadmill::service
