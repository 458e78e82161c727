#include <memory>
#include <utility>

#include "absl/strings/str_join.h"
#include "service/base/backoff.h"
#include "service/base/log.h"
#include "service/cli/commands/requests.h"
#include "service/cli/work/child_session.h"
#include "service/cli/work/declaration_json.h"
#include "service/cli/work/runners.h"
#include "service/handlers/worker/declaring_run.h"
#include "threadmill/thread.h"

namespace threadmill::service::work {
namespace {

constexpr std::chrono::milliseconds kFirstRestartDelay(100);
constexpr std::chrono::seconds kLongestRestartDelay(10);

absl::StatusOr<int> DeclaredConcurrency(const Declaration& declaration) {
  if (declaration.concurrency.empty()) return 1;
  ASSIGN_OR_RETURN(const std::int64_t count,
                   ReadInteger("the app's concurrency", declaration.concurrency, 1, kMostSlots));
  return static_cast<int>(count);
}

// `fault` is as in `WorkerProcess`.
absl::Status Explain(const absl::Status& fault, const ExitStatus& exit, const char* when) {
  return Invalid("the worker ",
                 absl::IsUnavailable(fault) ? exit.ToString() + when : MessageOf(fault));
}

class ChildSupervisor {
 public:
  ChildSupervisor(const Options& options, int index, ServiceClock& clock, Ledger& ledger,
                  std::stop_token stop)
      : options_(options),
        index_(index),
        config_(std::get<WorkerConfig>(options.handler.kind)),
        context_{.clock = clock, .worker_pool = nullptr, .name = options.app},
        ledger_(ledger),
        stop_(std::move(stop)) {
    config_.concurrency = options.concurrency.value_or(1);
  }

  absl::Status Run() {
    // A child is told its concurrency as it starts, so an app is first asked for its own.
    if (follows_app()) {
      const auto declaration = RunToDeclare(options_.handler, stop_);
      if (!declaration.ok()) return Invalid("the worker ", declaration.status().message());
      ASSIGN_OR_RETURN(config_.concurrency, DeclaredConcurrency(**declaration));
    }
    while (!stop_.stop_requested()) {
      const absl::Status error = RunChild();
      if (error.ok() || stop_.stop_requested()) continue;
      if (!was_ever_ready_) return error;
      Log(Level::kWarning, "a worker died",
          {{"index", index_}, {"tasks", lost_tasks_}, {"error", MessageOf(error)}});
      failures_ = std::min(failures_ + 1, 64);
      context_.clock.Sleep(Backoff(kFirstRestartDelay, kLongestRestartDelay, failures_), stop_);
    }
    return absl::OkStatus();
  }

 private:
  bool follows_app() const { return config_.is_app && !options_.concurrency; }

  // An error means that its replacement should wait.
  absl::Status RunChild() {
    lost_tasks_.clear();
    const auto prints =
        std::make_shared<TaskLogCopier>("", Request{.handler = options_.handler_name});
    ASSIGN_OR_RETURN(const auto process, WorkerProcess::Start(config_, index_, context_.clock));
    process->CopyLogTo(prints);
    if (const absl::Status ready = process->AwaitReady(stop_); !ready.ok())
      return Explain(ready, process->End(Duration()), " before it was ready");
    if (follows_app()) {
      ASSIGN_OR_RETURN(const int declared, DeclaredConcurrency(*process->handshake().declaration));
      if (declared != config_.concurrency) {
        process->End(options_.handler.kill_grace);
        config_.concurrency = declared;
        return was_ever_ready_ ? Invalid("the app now declares a concurrency of ", declared)
                               : absl::OkStatus();
      }
    }
    was_ever_ready_ = true;
    return Serve(*process);
  }

  absl::Status Serve(WorkerProcess& process) {
    ChildSession session(process, config_, context_, ledger_);
    absl::Status fault;
    {
      ASSIGN_OR_RETURN(const Thread log_reader, Thread::Start("child-log", [&process] {
                         process.CollectLogUntilDismissed();
                       }));
      ledger_.Open(CodeOf(process.handshake()), config_.concurrency,
                   [&process] { process.Wake(); });
      fault = session.Run(stop_);
      process.Dismiss();
    }
    const ExitStatus exit = process.End(options_.handler.kill_grace);
    const WorkerRecord& record = session.record();
    lost_tasks_ = Shortened(absl::StrJoin(record.lost_tasks, " "));
    if (record.served > 0) failures_ = 0;
    const bool chose_to_exit = absl::IsUnavailable(fault) && record.served > 0 &&
                               record.lost_tasks.empty() && !exit.signalled && exit.code == 0;
    return fault.ok() || chose_to_exit ? absl::OkStatus() : Explain(fault, exit, "");
  }

  Code CodeOf(const Handshake& handshake) const {
    return {config_.is_app ? DeclarationJson(*handshake.declaration)
                           : DeclarationJson(options_.handler_name, options_.handler),
            handshake.version == "null" ? "" : AsUtf8(handshake.version)};
  }

  const Options& options_;
  const int index_;
  WorkerConfig config_;
  const HandlerContext context_;
  Ledger& ledger_;
  const std::stop_token stop_;
  bool was_ever_ready_ = false;
  int failures_ = 0;        // Since a child last got an attempt.
  std::string lost_tasks_;  // Of the last child.
};

}  // namespace

absl::Status RunChildren(const Options& options, int index, ServiceClock& clock, Ledger& ledger,
                         const std::stop_token& stop) {
  return ChildSupervisor(options, index, clock, ledger, stop).Run();
}

}  // namespace threadmill::service::work
