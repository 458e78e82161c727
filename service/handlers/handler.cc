#include "service/handlers/handler.h"

#include "service/handlers/kinds.h"

namespace threadmill::service {

std::unique_ptr<Handler> MakeHandler(const HandlerConfig& config, HandlerContext context) {
  if (const auto* command = std::get_if<CommandConfig>(&config.kind)) {
    return MakeCommandHandler(*command, config.params);
  }
  if (const auto* worker = std::get_if<WorkerConfig>(&config.kind)) {
    return MakeWorkerHandler(*worker, config.kill_grace, std::move(context));
  }
  if (const auto* http = std::get_if<HttpConfig>(&config.kind)) return MakeHttpHandler(*http);
  return MakeBuiltinHandler(std::get<Builtin>(config.kind));
}

}  // namespace threadmill::service
