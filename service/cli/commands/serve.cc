
// `check` and `serve`, whose main thread turns signals and changed files into calls of the server.
#include <sys/signalfd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "service/base/log.h"
#include "service/base/poll.h"
#include "service/base/text.h"
#include "service/cli/commands/commands.h"
#include "service/cli/interrupts.h"
#include "service/cli/render/arguments.h"
#include "service/cli/render/console.h"
#include "service/config/source_watcher.h"
#include "service/config/watcher.h"
#include "service/handlers/process/process.h"
#include "service/server/server.h"

namespace threadmill::service {
namespace {

constexpr int kTicksShown = 3;

// In plain text, since a person is waiting to read the traceback.
void SayCodeError(const absl::Status& error) {
  Say("the old code goes on serving, since " + MessageOf(error));
}

class MainLoop {
 public:
  // `sources` is null without `--reload`.
  MainLoop(Server& server, ConfigWatcher& watcher, SourceWatcher* sources)
      : server_(server), watcher_(watcher), sources_(sources) {}

  void Run(const Fd& signals, const EventFd& changed) {
    const EventBus::Subscription subscription(
        server_.events(), {Event::kConfigApplied, Event::kPoolChanged, Event::kExitRequested},
        [&changed] { changed.Set(); });
    while (!server_.ShouldExit()) {
      std::array fds = {Readable(signals.get()), Readable(changed.fd())};
      Poll(fds, std::min({next_poll_, next_source_poll_, drain_deadline_}));
      changed.Clear();
      signalfd_siginfo signal = {};
      while (read(signals.get(), &signal, sizeof(signal)) > 0) OnSignal(signal.ssi_signo);
      if (Clock::now() >= drain_deadline_) StopNow("drain_timeout passed");
      if (Clock::now() >= next_poll_) {
        if (watcher_.Poll() || server_.reloader().HasMendedCode())
          server_.reloader().Reload(watcher_.Load());
        next_poll_ = After(ConfigWatcher::kPollInterval);
      }
      if (Clock::now() >= next_source_poll_) {
        if (sources_->Poll()) server_.reloader().ReloadCode(SayCodeError);
        next_source_poll_ = After(SourceWatcher::kPollInterval);
      }
    }
  }

 private:
  void OnSignal(std::uint32_t number) {
    if (number == SIGCHLD) {
      ReapOrphans();
    } else if (number == SIGHUP) {
      if (!server_.is_draining()) server_.reloader().Reload(watcher_.Load());
    } else if (server_.is_draining()) {
      StopNow("a second signal came");
    } else {
      next_poll_ = next_source_poll_ = kNever;
      drain_deadline_ = server_.Drain();
    }
  }

  void StopNow(const char* why) {
    drain_deadline_ = kNever;
    server_.StopNow(why);
  }

  Server& server_;
  ConfigWatcher& watcher_;
  SourceWatcher* const sources_;
  Deadline next_source_poll_ = sources_ != nullptr ? Deadline() : kNever;
  Deadline next_poll_ = watcher_.has_files() ? After(ConfigWatcher::kPollInterval) : kNever;
  Deadline drain_deadline_ = kNever;
};

}  // namespace

Exit RunServe(const ConfigInput& input, bool reloads_code) {
  HideFromChildren();
  ConfigWatcher watcher(input);
  ASSIGN_OR_RETURN(const Config loaded, watcher.Load());
  RETURN_IF_ERROR(CheckSandboxSupport(loaded));
  if (reloads_code && loaded.apps.empty())
    return Invalid("--reload needs an app, as in: --app tasks:app");
  const auto sources = reloads_code ? std::make_unique<SourceWatcher>(loaded) : nullptr;
  PrepareToRunChildren();
  // Signals are not caught yet, so Ctrl-C ends a slow import at once.
  AppLoader apps(reloads_code);
  ASSIGN_OR_RETURN(const Config config, apps.Complete(loaded));
  ASSIGN_OR_RETURN(const Fd signals, CatchSignals({SIGTERM, SIGINT, SIGHUP, SIGCHLD}));
  RETURN_IF_ERROR(StartLogThread());
  const absl::Cleanup flush = FlushLog;
  ASSIGN_OR_RETURN(const EventFd changed, EventFd::Create());
  const absl::StatusOr<std::unique_ptr<Server>> server = Server::Start(config, apps);
  if (!server.ok()) return Invalid(server.status().message());
  MainLoop(**server, watcher, sources.get()).Run(signals, changed);
  return (*server)->ReportExit() == 0 ? kExitSuccess : kExitTaskFailed;
}

Exit RunCheck(const ConfigInput& input) {
  if (input.file.empty() && input.app.empty())
    return Invalid("name a configuration file, or an app with --app");
  HideFromChildren();
  Sources sources;
  ASSIGN_OR_RETURN(const Config loaded, LoadConfig(input, sources));
  RETURN_IF_ERROR(CheckSandboxSupport(loaded));
  PrepareToRunChildren();
  ASSIGN_OR_RETURN(const Config config, AppLoader().Complete(loaded));
  for (const std::string& warning : config.warnings) Say("warning: " + warning);
  RETURN_IF_ERROR(Print(absl::StrCat(input.file.empty() ? input.app : input.file,
                                     " is valid; pools: ", JoinKeys(config.pools),
                                     "; handlers: ", JoinKeys(config.handlers), "\n")));
  for (const auto& [name, handler] : config.handlers) {
    if (!handler.function) continue;
    RETURN_IF_ERROR(Print(absl::StrCat("function ", name, "(",
                                       DescribeArguments(handler.function->input_schema), ")\n")));
  }
  for (const auto& [name, schedule] : config.schedules) {
    std::string line = absl::StrCat("schedule ", name, " (", schedule.times.text, ") runs next at");
    absl::Time time = absl::Now();
    for (int i = 0; i < kTicksShown; ++i) {
      time = schedule.times.Next(time);
      absl::StrAppend(&line, " ", absl::FormatTime(time, schedule.times.zone));
    }
    RETURN_IF_ERROR(Print(line + "\n"));
  }
  return kExitSuccess;
}

}  // namespace threadmill::service
