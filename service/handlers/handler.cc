#include "service/handlers/handler.h"

#include "service/base/status.h"
#include "service/handlers/kinds.h"
#include "service/handlers/worker.h"

namespace threadmill::service {

AttemptResult StartFailed(const absl::Status& cause) {
  return Failed({.reason = FailureReason::kStartFailed, .message = MessageOf(cause)});
}

AttemptResult OutputTooLarge(std::int64_t limit) {
  return Failed(
      {.reason = FailureReason::kOutputTooLarge,
       .message = absl::StrCat("the output is past limits.output_size, ", limit, " bytes")});
}

AttemptResult Stopped() { return Failed(Cancelled("the attempt was stopped")); }

std::unique_ptr<Handler> MakeHandler(const HandlerConfig& config, HandlerContext context) {
  if (const auto* command = std::get_if<CommandConfig>(&config.kind)) {
    return MakeCommandHandler(*command, config.params);
  }
  if (const auto* worker = std::get_if<WorkerConfig>(&config.kind)) {
    return std::make_unique<WorkerHandler>(*worker, config.kill_grace, std::move(context));
  }
  if (const auto* http = std::get_if<HttpConfig>(&config.kind)) return MakeHttpHandler(*http);
  return MakeBuiltinHandler(std::get<Builtin>(config.kind));
}

}  // namespace threadmill::service
