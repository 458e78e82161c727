// Tasks that live and die with this process.
#pragma once

#include <memory>
#include <string>

#include "service/backends/backend.h"

namespace threadmill::service {

// `instance` is this process's name, with which the tasks' ids begin.
std::unique_ptr<Backend> MakeMemoryBackend(std::string instance, const BackendContext& context);

}  // namespace threadmill::service
