// `top`: sampling, and the keyboard.
#include <array>

#include "service/base/poll.h"
#include "service/base/status.h"
#include "service/base/text.h"
#include "service/cli/client.h"
#include "service/cli/commands/commands.h"
#include "service/cli/interrupts.h"
#include "service/cli/render/console.h"
#include "service/cli/render/dashboard.h"
#include "service/cli/render/terminal.h"

namespace threadmill::service {
namespace {

constexpr Duration kShortestInterval = std::chrono::milliseconds(10);
// Keys go unanswered during a call.
constexpr Duration kCallTimeout = std::chrono::seconds(2);
// So that a resized window is soon filled.
constexpr Duration kRedrawInterval = std::chrono::milliseconds(250);

absl::StatusOr<Duration> ReadInterval(const std::string& text) {
  ASSIGN_OR_RETURN(const Duration interval, Named("--interval", ParseDuration(text)));
  if (interval >= kShortestInterval) return interval;
  return Invalid("--interval is ", Quoted(text), "; the shortest is ",
                 FormatDuration(kShortestInterval));
}

void Show(const std::string& title, const Dashboard& dashboard) {
  TerminalSize size = SizeOf(STDOUT_FILENO);
  --size.rows;
  std::vector<std::string> lines = dashboard.Render(size);
  lines.insert(lines.begin(), OneLine(title));
  Screen::Show(lines);
}

// Returns false if the user wants to leave.
bool Wait(const Screen& screen, const EventFd& wake_up, Deadline deadline) {
  std::array fds = {Readable(screen.keyboard()), Readable(wake_up.fd())};
  Poll(fds, deadline);
  char key = 0;
  if (fds[0].revents != 0 && read(screen.keyboard(), &key, 1) <= 0) return false;
  return key != 'q' && key != 'Q' && Interrupts::Caught() == 0;
}

}  // namespace

Exit RunTop(const Client& client, const TopFlags& flags) {
  ASSIGN_OR_RETURN(const Duration interval, ReadInterval(flags.interval));
  ASSIGN_OR_RETURN(const v1::StatsResponse first, client.Stats(flags.pool));
  if (!first.client().empty()) return Invalid("a named client is not shown the pools' figures");
  if (!CanDrawOn(STDOUT_FILENO)) {
    return Invalid("top needs a terminal; in a script, use threadmill stats --json");
  }

  ASSIGN_OR_RETURN(const EventFd wake_up, EventFd::Create());
  const Interrupts interrupts(wake_up);
  const Screen screen;
  Dashboard dashboard;
  std::string title;
  Deadline next_sample = Clock::now();
  do {
    if (Clock::now() >= next_sample) {
      // It keeps trying after an error, so that it can watch a restart.
      const absl::StatusOr<v1::StatsResponse> stats = client.Stats(flags.pool, kCallTimeout);
      next_sample = After(interval);
      if (stats.ok()) dashboard.Add(*stats, Clock::now());
      title = stats.ok() ? absl::StrCat("threadmill ", stats->version(), " at ", client.address(),
                                        ", every ", FormatDuration(interval), "; q leaves")
                         : MessageOf(stats.status());
    }
    Show(title, dashboard);
  } while (Wait(screen, wake_up, std::min(next_sample, After(kRedrawInterval))));
  return kExitSuccess;
}

}  // namespace threadmill::service
