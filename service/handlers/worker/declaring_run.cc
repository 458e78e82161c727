#include "service/handlers/worker/declaring_run.h"

#include "service/handlers/worker/worker_process.h"

namespace threadmill::service {

absl::StatusOr<std::shared_ptr<const Declaration>> RunToDeclare(const HandlerConfig& app,
                                                                const std::stop_token& stop) {
  WorkerConfig config = std::get<WorkerConfig>(app.kind);
  config.program.environment["THREADMILL_DECLARE_ONLY"] = "1";
  ASSIGN_OR_RETURN(const auto clock, ServiceClock::Create("declaring"));
  ASSIGN_OR_RETURN(const auto process, WorkerProcess::Start(config, /*index=*/0, *clock));
  const absl::Status ready = process->AwaitReady(stop);
  const ExitStatus exit = process->End(ready.ok() ? app.kill_grace : Duration());
  if (ready.ok()) return process->handshake().declaration;
  if (stop.stop_requested()) return absl::CancelledError("it was given up");
  const std::string log = process->recent_log();
  return Invalid(WithSandboxNote(config.program,
                                 absl::IsUnavailable(ready) ? exit.ToString() : MessageOf(ready)),
                 log.empty() ? "" : "; it printed:\n", log);
}

}  // namespace threadmill::service
