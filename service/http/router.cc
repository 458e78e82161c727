#include "service/http/router.h"

#include <array>
#include <optional>

#include <prometheus/text_serializer.h>

#include "service/base/text.h"
#include "service/http/browser_guard.h"
#include "service/http/request_fields.h"

namespace threadmill::service {
namespace {

struct HttpRoute {
  const char* method;
  std::string_view pattern;  // One segment may be in braces.
  MaybeResponder (*serve)(Exchange&, const std::string&);
};

constexpr std::array<HttpRoute, 12> kRoutes = {{
    {"POST", "/v1/handlers/{handler}", ServeRun},
    {"GET", "/v1/tasks/{id}", ServeGetTask},
    {"DELETE", "/v1/tasks/{id}", ServeCancelTask},
    {"GET", "/v1/tasks/{id}/output", ServeOutput},
    {"POST", "/v1/tasks/{id}/download", ServeDownload},
    {"GET", "/v1/tasks/{id}/events", ServeEvents},
    {"POST", "/threadmill.v1.ExecutorService/{method}", ServeConnect},
    {"GET", "/openapi.json", ServeOpenApi},
    {"GET", "/", ServeConsole},
    {"GET", "/console.js", ServeConsole},
    {"GET", "/console.css", ServeConsole},
    {"GET", "/icon.svg", ServeConsole},
}};

// The segment that stands for the braces, if `path` matches.
std::optional<std::string_view> Match(std::string_view pattern, std::string_view path) {
  const std::size_t open = pattern.find('{');
  if (open == std::string_view::npos)
    return pattern == path ? std::optional<std::string_view>("") : std::nullopt;
  const std::string_view after = pattern.substr(pattern.find('}') + 1);
  if (path.size() <= open + after.size() || !path.starts_with(pattern.substr(0, open)) ||
      !path.ends_with(after))
    return std::nullopt;
  const std::string_view segment = path.substr(open, path.size() - open - after.size());
  return segment.find('/') == std::string_view::npos ? std::optional(segment) : std::nullopt;
}

MaybeResponder Serve(Exchange& exchange, const HttpRoute& route, std::string_view segment) {
  ASSIGN_OR_RETURN(const std::string name, PercentDecoded(std::string(segment)));
  return route.serve(exchange, name);
}

}  // namespace

std::shared_ptr<Responder> RouteApi(Exchange& exchange) {
  const HttpRequest& request = exchange.request();
  const std::shared_ptr<const ConfigSnapshot> snapshot = exchange.api().pools.snapshot();
  if (const std::optional<Problem> problem = CheckBrowserRules(request, snapshot->config)) {
    RespondWith(exchange, *problem);
    return nullptr;
  }
  if (AllowOrigin(exchange, snapshot->config)) return nullptr;
  if (const std::string& wanted = request.Header("threadmill-instance");
      !wanted.empty() && wanted != exchange.api().instance) {
    RespondWith(exchange, {421, "OTHER_REPLICA", "this replica is not " + Quoted(wanted)});
    return nullptr;
  }

  std::string allowed;
  for (const HttpRoute& route : kRoutes) {
    const std::optional<std::string_view> segment = Match(route.pattern, request.path);
    if (!segment) continue;
    exchange.SetRoute(route.pattern);
    if ((request.method == "HEAD" ? "GET" : request.method) != route.method) {
      absl::StrAppend(&allowed, allowed.empty() ? "" : ", ", route.method);
      continue;
    }
    const MaybeResponder responder = Serve(exchange, route, *segment);
    if (!responder.ok()) RespondWith(exchange, responder.status());
    return responder.value_or(nullptr);
  }
  if (allowed.empty()) {
    RespondWith(exchange, {404, "UNKNOWN_PATH",
                           "there is nothing at " + Quoted(request.path) +
                               "; /openapi.json lists the paths"});
  } else {
    exchange.AddHeader("Allow", allowed);
    RespondWith(exchange, {405, "METHOD_NOT_ALLOWED", "this path takes " + allowed});
  }
  return nullptr;
}

std::shared_ptr<Responder> RouteProbes(const ServiceMetrics& metrics, Exchange& exchange) {
  const std::string& path = exchange.request().path;
  if (path == "/metrics" || path == "/metrics/") {
    exchange.Respond(200, "text/plain; version=0.0.4; charset=utf-8",
                     prometheus::TextSerializer().Serialize(metrics.Collect()));
  } else if (path == "/readyz") {
    exchange.Respond(exchange.api().pools.Probe() ? 200 : 503, nullptr, "");
  } else {
    exchange.Respond(path == "/livez" ? 200 : 404, nullptr, "");
  }
  return nullptr;
}

}  // namespace threadmill::service
