#include "service/cli/serve.h"

#include <sys/signalfd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <memory>
#include <utility>

#include "service/base/log.h"
#include "service/base/poll.h"
#include "service/base/version.h"
#include "service/cli/console.h"
#include "service/cli/exit_code.h"
#include "service/config/watcher.h"
#include "service/handlers/process.h"
#include "service/monitor/metrics_server.h"
#include "service/monitor/service_metrics.h"
#include "service/postgres/postgres_store.h"
#include "service/rpc/server.h"
#include "service/tasks/task_service.h"

namespace threadmill::service {
namespace {

// Threads made later inherit the mask, so these signals arrive through the descriptor alone.
absl::StatusOr<Fd> CatchSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT, SIGHUP, SIGCHLD}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return Fd::From(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd");
}

void LogWarnings(const Config& config) {
  for (const std::string& warning : config.warnings) {
    Log(Level::kWarning, "doubtful configuration", {{"warning", warning}});
  }
}

absl::Status About(const char* key, const absl::Status& status) {
  return Invalid(key, ": ", status.message());
}

// Owns the server's parts, and on the main thread sees to signals, reloads and the exit.
class Supervisor {
 public:
  explicit Supervisor(const ConfigInput& input) : watcher_(input) {}
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;

  absl::Status Start() {
    ASSIGN_OR_RETURN(const Config config, watcher_.Load());
    LogWarnings(config);
    PrepareToRunChildren();
    ASSIGN_OR_RETURN(signals_, CatchSignals());
    ASSIGN_OR_RETURN(wake_up_, EventFd::Create());
    ASSIGN_OR_RETURN(tasks_, TaskService::Create(config, postgres::OpenStore));
    metrics_ = std::make_shared<ServiceMetrics>(*tasks_);
    const auto metrics_address = metrics_server_.Start(config.metrics_listen, metrics_);
    if (!metrics_address.ok()) return About("metrics_listen", metrics_address.status());
    rpc_server_ = RpcServer::Start(config, *tasks_, metrics_->calls());
    if (!rpc_server_.ok()) return About("listen", rpc_server_.status());
    metrics_server_.SetReadiness([this] { return control().IsReady(); });
    Log(Level::kInfo, "listening",
        {{"address", (*rpc_server_)->address()},
         {"metrics_address", *metrics_address},
         {"handlers", JoinKeys(config.handlers)},
         {"instance", tasks_->table().instance()},
         {"version", kVersion}});
    if (watcher_.has_files()) next_poll_ = After(ConfigWatcher::kPollInterval);
    return absl::OkStatus();
  }

  int Run() {
    const News::Subscription subscription(control().news(), [this] { wake_up_.Set(); });
    while (!control().ShouldExit()) {
      std::array fds = {Readable(signals_.get()), Readable(wake_up_.fd())};
      Poll(fds, std::min(next_poll_, drain_deadline_));
      wake_up_.Clear();
      signalfd_siginfo signal = {};
      while (read(signals_.get(), &signal, sizeof(signal)) > 0) OnSignal(signal.ssi_signo);
      if (Clock::now() >= drain_deadline_) StopNow("drain_timeout passed");
      if (Clock::now() >= next_poll_) {
        if (watcher_.Poll()) Reload();
        next_poll_ = After(ConfigWatcher::kPollInterval);
      }
    }
    return ReportExit();
  }

 private:
  Control& control() { return tasks_->control(); }

  void OnSignal(std::uint32_t number) {
    if (number == SIGCHLD) {
      ReapOrphans();
    } else if (number == SIGHUP) {
      if (!draining_) Reload();
    } else if (draining_) {
      StopNow("a second signal came");
    } else {
      Drain();
    }
  }

  void Reload() {
    const absl::StatusOr<Config> config = watcher_.Load();
    const absl::Status applied = config.ok() ? tasks_->Apply(*config) : config.status();
    metrics_->CountReload(applied.ok());
    if (!applied.ok()) {
      Log(Level::kError, "configuration not reloaded", {{"error", MessageOf(applied)}});
      return;
    }
    LogWarnings(*config);
    Log(Level::kInfo, "configuration reloaded", {{"handlers", JoinKeys(config->handlers)}});
  }

  void Drain() {
    const Duration timeout = control().layout()->config.drain_timeout;
    draining_ = true;
    next_poll_ = kNever;
    drain_deadline_ = After(timeout);
    control().RecordCutShort();
    control().Shutdown("", /*now=*/false).IgnoreError();
    control().RequestExit();
    Log(Level::kInfo, "draining", {{"drain_timeout", FormatDuration(timeout)}});
  }

  void StopNow(const char* why) {
    Log(Level::kWarning, "stopping now", {{"cause", why}});
    drain_deadline_ = kNever;
    control().Shutdown("", /*now=*/true).IgnoreError();
  }

  int ReportExit() {
    Jobs cut_short = control().CutShort();
    std::erase_if(cut_short, [](const auto& job) { return !job->admitted(); });
    for (const std::shared_ptr<Job>& job : cut_short) {
      Log(Level::kError, "task cut short",
          {{"task", job->id()},
           {"handler", job->request().handler},
           {"request_id", job->request().request_id},
           {"attempts", job->progress().attempt_count}});
    }
    std::int64_t count = std::ssize(cut_short);
    // A durable pool has logged its own.
    for (const std::shared_ptr<Pool>& pool : control().All()) {
      count += draining_ ? pool->put_back().load() : 0;
    }
    Log(Level::kInfo, "exiting", {{"tasks_cut_short", count}});
    return count == 0 ? kExitSuccess : kExitTaskFailed;
  }

  ConfigWatcher watcher_;
  Fd signals_;
  EventFd wake_up_;
  std::unique_ptr<TaskService> tasks_;
  std::shared_ptr<ServiceMetrics> metrics_;
  MetricsServer metrics_server_;
  absl::StatusOr<std::unique_ptr<RpcServer>> rpc_server_;
  Deadline next_poll_ = kNever;
  Deadline drain_deadline_ = kNever;
  bool draining_ = false;
};

}  // namespace

int Serve(const ConfigInput& input) {
  Supervisor supervisor(input);
  if (const absl::Status started = supervisor.Start(); !started.ok()) {
    Say(MessageOf(started));
    return kExitBadUsage;
  }
  return supervisor.Run();
}

}  // namespace threadmill::service
