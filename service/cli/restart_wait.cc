#include "service/cli/restart_wait.h"

#include <algorithm>
#include <thread>

#include "service/cli/interrupts.h"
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

bool StoresTasks(const v1::PoolStats& pool) {
  return pool.settings().durable() || !pool.journal_id().empty();
}

std::optional<v1::StatsResponse> AwaitRestart(const Client& client, const std::string& pool) {
  Say("the server has gone away; waiting up to " + FormatDuration(RestartWait::kPatience) +
      " for it");
  const auto is_running = [&pool](const v1::PoolStats& each) {
    return each.run_state() == v1::RUN_STATE_RUNNING && (pool.empty() || each.name() == pool);
  };
  const Deadline end = After(RestartWait::kPatience);
  while (Clock::now() < end && Interrupts::Caught() == 0) {
    std::this_thread::sleep_for(kRestartPollInterval);
    const absl::StatusOr<v1::StatsResponse> now = client.Stats();
    if (now.ok() && std::ranges::any_of(now->pools(), is_running)) return *now;
  }
  return std::nullopt;
}

absl::StatusOr<RestartWait> RestartWait::ForTask(const Client& client) {
  ASSIGN_OR_RETURN(const v1::StatsResponse stats, client.Stats());
  return RestartWait(client, std::ranges::any_of(stats.pools(), StoresTasks));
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
  const std::optional<v1::StatsResponse> now = AwaitRestart(client_);
  // A server with another journal would take a repeated request for a new one.
  return now && (journal_id_.empty() || journal_id_ == JournalIdIn(*now));
}

}  // namespace threadmill::service
