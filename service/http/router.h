// Which responder answers which request.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "service/http/exchange.h"
#include "service/monitor/service_metrics.h"

namespace threadmill::service {

// Gives a request's responder, or null if it has answered the request itself.
using Router = std::function<std::shared_ptr<Responder>(Exchange&)>;

// The router of the HTTP API and the console.
std::shared_ptr<Responder> RouteApi(Exchange& exchange);
// The router of /metrics, /readyz and /livez, which need no token. A scrape holds up its thread.
std::shared_ptr<Responder> RouteProbes(const ServiceMetrics& metrics, Exchange& exchange);

// These take the decoded segment of the path that names a handler, a task or a method. An error is
// to be the response.
using MaybeResponder = absl::StatusOr<std::shared_ptr<Responder>>;

// connect_route.cc
MaybeResponder ServeConnect(Exchange& exchange, const std::string& method);
// task_routes.cc
MaybeResponder ServeRun(Exchange& exchange, const std::string& handler);
MaybeResponder ServeGetTask(Exchange& exchange, const std::string& id);
MaybeResponder ServeCancelTask(Exchange& exchange, const std::string& id);
MaybeResponder ServeOutput(Exchange& exchange, const std::string& id);
MaybeResponder ServeEvents(Exchange& exchange, const std::string& id);
// download_route.cc
MaybeResponder ServeDownload(Exchange& exchange, const std::string& id);
// console_routes.cc
MaybeResponder ServeConsole(Exchange& exchange, const std::string& /*unused*/);
// openapi.cc
MaybeResponder ServeOpenApi(Exchange& exchange, const std::string& /*unused*/);

}  // namespace threadmill::service
