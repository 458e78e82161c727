#include "service/handlers/handler.h"

#include "service/handlers/kinds.h"

namespace threadmill::service {

namespace {

std::optional<Failure> CheckRoom(const Attempt& attempt, std::size_t count) {
  const bool streams = attempt.spool != nullptr;
  const std::int64_t limit = streams ? attempt.limits.stream_size : attempt.limits.output_size;
  if (attempt.output.size() + static_cast<std::int64_t>(count) <= limit) return std::nullopt;
  return OutputTooLarge(streams ? "stream_size" : "output_size", limit);
}

std::optional<Failure> AsFailure(const absl::Status& written) {
  if (written.ok()) return std::nullopt;
  return Failure{FailureReason::kOutputTooLarge, MessageOf(written)};
}

}  // namespace

Failure OutputTooLarge(const char* limit_name, std::int64_t limit) {
  return {FailureReason::kOutputTooLarge,
          absl::StrCat("the output is past limits.", limit_name, ", ", limit, " bytes")};
}

Failure ForkAfterOutput() { return InvalidFork("a task that has sent output cannot fork"); }

std::optional<Failure> Attempt::Write(std::string_view bytes) const {
  const std::optional<Failure> full = CheckRoom(*this, bytes.size());
  return full ? full : AsFailure(output.Append(bytes, spool));
}

std::optional<Failure> Attempt::WriteLast(std::string bytes) const {
  const std::optional<Failure> full = CheckRoom(*this, bytes.size());
  return full ? full : AsFailure(output.AppendLast(std::move(bytes), spool));
}

std::unique_ptr<Handler> MakeHandler(const HandlerConfig& config, HandlerContext context) {
  if (const auto* command = std::get_if<CommandConfig>(&config.kind)) {
    return MakeCommandHandler(*command, config.params);
  }
  if (const auto* worker = std::get_if<WorkerConfig>(&config.kind)) {
    return MakeWorkerHandler(*worker, config.params, config.kill_grace, std::move(context));
  }
  if (const auto* http = std::get_if<HttpConfig>(&config.kind)) return MakeHttpHandler(*http);
  if (const auto* builtin = std::get_if<Builtin>(&config.kind)) return MakeBuiltinHandler(*builtin);
  return MakeBuiltinHandler(
      Builtin::kEcho);  // For steps, whose attempts fork before they reach it.
}

}  // namespace threadmill::service
