// Keeps the pages of other sites from calling the server through their visitors' browsers.
#pragma once

#include <optional>

#include "service/config/config.h"
#include "service/http/problem.h"

namespace threadmill::service {

// Why the request is refused, if it is.
std::optional<Problem> CheckBrowserRules(const HttpRequest& request, const Config& config);

// Lets a page of a listed origin read the response. Returns true if that was all that the request
// asked, as a preflight, and it has been answered.
bool AllowOrigin(Exchange& exchange, const Config& config);

}  // namespace threadmill::service
