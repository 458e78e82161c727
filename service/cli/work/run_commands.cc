#include <array>
#include <memory>

#include "service/base/poll.h"
#include "service/cli/work/declaration_json.h"
#include "service/cli/work/runners.h"
#include "service/execution/task_log_copier.h"
#include "service/handlers/kinds.h"
#include "threadmill/thread_pool_executor.h"

namespace threadmill::service::work {
namespace {

AttemptResult RunCommand(const HandlerConfig& config, const Attempt& attempt) {
  // The server's configuration may declare params that --params does not.
  ParamConfigs params = config.params;
  for (const auto& [name, value] : attempt.params) params.try_emplace(name);
  const auto handler = MakeCommandHandler(std::get<CommandConfig>(config.kind), std::move(params));
  // The server could not check this, since it does not know the command's arguments.
  if (const absl::Status fit = handler->Check(attempt.payload, attempt.params); !fit.ok()) {
    return Failed(
        {.reason = FailureReason::kInvalidInput, .message = MessageOf(fit), .retryable = false});
  }
  const auto copier = std::make_shared<TaskLogCopier>(
      attempt.task_id, Request{.handler = std::string(attempt.handler)});
  attempt.output.CopyLogTo(copier);
  return handler->Run(attempt);
}

}  // namespace

absl::Status RunCommands(const Options& options, Ledger& ledger, const std::stop_token& stop) {
  const int slots = options.concurrency.value_or(1);
  ASSIGN_OR_RETURN(const EventFd changed, EventFd::Create());
  // The ledger starts no more attempts than there are slots, which bounds the queue.
  ASSIGN_OR_RETURN(const auto threads, ThreadPoolExecutor::Create({.core_size = 0,
                                                                   .max_size = slots,
                                                                   .queue_capacity = kUnbounded,
                                                                   .growth = Growth::kThreadsFirst,
                                                                   .name = "command",
                                                                   .spin_when_idle = false}));
  const auto wake = [&changed] { changed.Set(); };
  const std::stop_callback on_stop(stop, wake);
  ledger.Open({DeclarationJson(options.handler_name, options.handler)}, slots, wake);
  while (!stop.stop_requested()) {
    const std::vector<const Attempt*> taken = ledger.Take(/*as_batch=*/false);
    if (taken.empty()) {
      std::array fds = {Readable(changed.fd())};
      Poll(fds, kNever);
      changed.Clear();
      continue;
    }
    const Attempt& attempt = *taken.front();
    const absl::Status queued = threads->Execute([&options, &ledger, &attempt] {
      ledger.Finish(attempt, RunCommand(options.handler, attempt));
    });
    if (!queued.ok()) ledger.Finish(attempt, StartFailed(queued));
  }
  ledger.Close();
  threads->Shutdown();
  threads->AwaitTermination();
  return absl::OkStatus();
}

}  // namespace threadmill::service::work
