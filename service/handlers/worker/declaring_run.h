// Runs an app's program once, only to read what it declares.
#pragma once

#include <memory>
#include <stop_token>

#include "service/config/config.h"

namespace threadmill::service {

// It blocks for up to the app's `start_timeout` and `kill_grace`. An error completes "the worker
// ...", and ends with what the program printed. It is CANCELLED if stop is requested.
absl::StatusOr<std::shared_ptr<const Declaration>> RunToDeclare(const HandlerConfig& app,
                                                                const std::stop_token& stop);

}  // namespace threadmill::service
