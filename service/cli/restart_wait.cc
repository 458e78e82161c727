#include "service/cli/restart_wait.h"

#include <algorithm>
#include <thread>

#include "service/cli/render/console.h"
#include "service/model/refusal.h"

namespace threadmill::service {
namespace {

constexpr std::chrono::milliseconds kRestartPollInterval(100);

// Empty if the server has no journal.
std::string JournalIdIn(const v1::StatsResponse& stats) {
  for (const v1::PoolStats& pool : stats.pools()) {
    if (!pool.journal_id().empty()) return pool.journal_id();
  }
  return "";
}

}  // namespace

absl::StatusOr<RestartWait> RestartWait::ForTask(const Client& client) {
  ASSIGN_OR_RETURN(const v1::StatsResponse stats, client.Stats());
  const auto stores = [](const v1::PoolStats& pool) {
    return pool.settings().durable() || !pool.journal_id().empty();
  };
  return RestartWait(client, std::ranges::any_of(stats.pools(), stores));
}

absl::StatusOr<RestartWait> RestartWait::ForRequest(const Client& client,
                                                    const v1::SubmitRequest& request) {
  ASSIGN_OR_RETURN(const v1::StatsResponse stats, client.Stats());
  const std::string handler = request.handler().empty() ? kDefaultName : request.handler();
  for (const v1::PoolStats& pool : stats.pools()) {
    if (std::ranges::count(pool.handlers(), handler) == 0) continue;
    const bool is_in_journal = !pool.journal_id().empty() && !request.request_id().empty();
    return RestartWait(client, pool.settings().durable() || is_in_journal, pool.journal_id());
  }
  return RestartWait(client, /*is_stored=*/false);
}

bool RestartWait::Outlast(const absl::Status& error) const {
  const bool is_left = ReasonOf(error) == Reason::kPoolShutDown && !TaskIdOf(error).empty();
  if (!is_stored_ || !(is_left || IsDisconnected(error))) return false;
  Say("the server has gone away; waiting up to " + FormatDuration(kPatience) + " for it");
  const auto is_running = [](const v1::PoolStats& pool) {
    return pool.run_state() == v1::RUN_STATE_RUNNING;
  };
  for (const Deadline end = After(kPatience); Clock::now() < end;) {
    std::this_thread::sleep_for(kRestartPollInterval);
    const absl::StatusOr<v1::StatsResponse> now = client_.Stats();
    if (!now.ok() || std::ranges::none_of(now->pools(), is_running)) continue;
    // A server with another journal would take a repeated request for a new one.
    return journal_id_.empty() || journal_id_ == JournalIdIn(*now);
  }
  return false;
}

}  // namespace threadmill::service
