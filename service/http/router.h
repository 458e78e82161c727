// Which responder answers which request.
#pragma once

#include <memory>
#include <string>

#include "service/http/exchange.h"

namespace threadmill::service {

// Null if the request has been answered already.
std::shared_ptr<Responder> Dispatch(Exchange& exchange);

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
// static_routes.cc
MaybeResponder ServeConsole(Exchange& exchange, const std::string& /*unused*/);
MaybeResponder ServeOpenApi(Exchange& exchange, const std::string& /*unused*/);

}  // namespace threadmill::service
