// The `declaration` of a Hello.
#pragma once

#include <string>

#include "service/config/config.h"

namespace threadmill::service::work {

// For a command or a plain worker, as an app with one function.
std::string DeclarationJson(const std::string& name, const HandlerConfig& handler);
// For an app.
std::string DeclarationJson(const Declaration& declaration);

}  // namespace threadmill::service::work
